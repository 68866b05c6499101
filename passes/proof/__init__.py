"""The static verifier: shows that no input gives a race, a flag fault, a leak or a deadlock.

`lowering` makes a small goto `model` of each core, whose integers are `terms`. `fixed_point` runs
the models in `lockstep`, over `constraints` on the integers and the accesses that are `in_flight`.
"""
