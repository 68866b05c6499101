"""The static verifier: shows that no input gives a race, a flag fault, a leak or a deadlock.

`lowering` makes a small goto `model` of each core, whose integers are `terms`. `verifier` runs the
models to a fixed point, over `facts` about the integers and the `ordering` of the accesses.
"""
