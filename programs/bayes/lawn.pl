% A Bayesian network whose parameters are learned from partial observations:
%
%     nsprolog train programs/bayes/lawn.pl --data programs/bayes/days.ev --out lawn.ckpt --learned learned.pl
%
% The days were sampled with the weights in the comments, and each value was hidden with chance 0.3.
t(_)::cloudy.                       % 0.4
t(_)::rain :- cloudy.               % 0.8
t(_)::rain :- \+cloudy.             % 0.1
t(_)::sprinkler :- cloudy.          % 0.1
t(_)::sprinkler :- \+cloudy.        % 0.6
t(_)::wet :- rain.                  % 0.9
t(_)::wet :- sprinkler.             % 0.7

query(wet).
% expect: wet 0.4375
