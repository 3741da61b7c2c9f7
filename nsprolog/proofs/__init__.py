"""The semantics of proofs, in which the ground program is the circuit."""
