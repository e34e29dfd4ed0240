"""Runs torch functions on small tensors as machine code, backward pass included.

On a small network torch spends far longer on each call than on its arithmetic. This package
removes the calls. A function passes through its modules in this order:

1. `record` runs it once in torch, on copies of its tensors, and lists the operations.
2. `lower` turns each operation into a few kinds of `steps`, which compute `expressions`. Its
   rules are in `formulas`, `reductions` and `indexing`.
3. `fuse` joins steps into loops and gives each intermediate result a place in memory.
4. `loops` and `products` write each loop as LLVM text, with the help of `kernel`.
5. `machine` compiles that text for this CPU, or finds the result in the `cache`.
6. `program` runs the machine code, and checks it against the recording.

`function` decides when all this happens, and is the only module that others use.
"""
