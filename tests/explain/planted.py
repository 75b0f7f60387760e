"""Tables with rows planted off a relation, each of whose values is ordinary by itself."""

import numpy as np

RELATIONS = {
    "line": (1, lambda a: a),
    "parabola": (1, lambda a: a**2),
    "wave": (1, lambda a: np.sin(3 * a)),
    "sum": (2, lambda a, b: a + b),
    "product": (2, lambda a, b: a * b),
}


def planted(relation, rows, width, count=5, seed=0):
    """The table, the relation's columns, and the planted rows, which come first."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    arity, function = RELATIONS[relation]
    *inputs, output = columns = random.choice(width, arity + 1, replace=False).tolist()
    X[:count, inputs] = random.uniform(-1.2, 1.2, (count, arity))
    truth = function(*X[:, inputs].T)
    X[:, output] = truth + 0.03 * random.normal(size=rows)
    low, high = np.quantile(truth, [0.1, 0.9])
    X[:count, output] = np.where(truth[:count] > (low + high) / 2, low, high)
    return X, tuple(sorted(columns)), set(range(count))
