"""The three ways to call operators: directly, in two phases, and as a graph."""

import numpy as np

from ptoc import ops

a, b = np.random.default_rng(0).standard_normal((2, 300, 70), np.float32)
expected = np.argsort(-(a + b).T, axis=-1, kind="stable")[:, :5]

columns = ops.transpose(ops.add(a, b))
values, indices = ops.topk(columns, 5)
np.testing.assert_array_equal(indices, expected)

size, executor = ops.Sort(num=5, arch="a5").plan(columns)
values, indices = executor.launch(np.empty(size, np.uint8), columns)
np.testing.assert_array_equal(indices, expected)

graph = ops.Graph(lambda a, b: ops.topk(ops.transpose(ops.add(a, b)), 5))
for run in (graph, graph.load(a, b)):  # dynamic, then static
    values, indices = run(a, b)
    np.testing.assert_array_equal(indices, expected)
print("every way of calling matches NumPy")
