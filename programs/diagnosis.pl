% Reasoning from a symptom back to its causes.
% P(cough) = 1 - (1 - 0.1*0.8) * (1 - 0.2*0.5) = 0.172.
% P(flu, cough) = 0.1 * (1 - 0.2*0.9) and P(allergy, cough) = 0.2 * (1 - 0.5*0.92).
% expect: flu 0.4767441860
% expect: allergy 0.6279069767
0.1::flu.
0.2::allergy.
0.8::cough :- flu.
0.5::cough :- allergy.

evidence(cough, true).
query(flu).
query(allergy).
