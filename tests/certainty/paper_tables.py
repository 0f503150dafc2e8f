"""The figures of tables 1 to 5 of van Daalen, Brecheisen, Wee, Dekker and Bermejo (2025), CC BY 4.0.

Each row: its place in the paper, the probabilities, equation 8 for the leading classes, and the prediction set where
the paper gives one. Where the printed value disagrees with the equation, the equation's is here (see docs/method.md).
"""

from math import inf


def spread(leading, classes):
    """Tables 3 and 4 give only the leading probabilities; the rest is shared evenly."""
    rest = classes - len(leading)
    return leading + [max(1 - sum(leading), 0) / rest] * rest


ROWS = [
    ("table 1, example 1", [0.4, 0.4, 0.4], [0, 0, 0], None),
    ("table 1, example 2", [0.02, 0.49, 0.49], [-407.333, 0.32, 0.32], None),
    ("table 1, example 3", [0.5, 0.49, 0.2], [0.223, 0.174, -3.958], None),
    ("table 1, example 4", [0.98, 0.98, 0.99], [-0.014, -0.014, 0.017], None),
    ("table 1, example 5", [0.049, 0.95, 1], [-276.523, 0.262, 0.367], None),
    ("table 1, example 6", [0, 0.2, 1], [-inf, -9, 0.92], None),
    ("table 1, example 7", [1, 1, 1], [0, 0, 0], None),
    ("table 1, example 8", [0.15, 0.3, 0.2], [-1.889, 0.519, -0.625], None),
    ("table 1, ninth row", [0.1, 0.1, 0.1], [0, 0, 0], None),
    ("table 1, tenth row", [0.1, 0.2, 0], [-1, 0.75, -inf], None),
    ("table 2, A", [0.333, 0.333, 0.333], [0, 0, 0], [0, 1, 2]),
    ("table 2, B", [0.02, 0.49, 0.49], [-407.333, 0.32, 0.32], [1, 2]),
    ("table 2, C", [0.049, 0.001, 0.95], [-130.889, -316665.667, 0.982], [2]),
    ("table 2, D", [0, 0, 1], [-inf, -inf, 1], [2]),
    ("table 2, E", [0.45, 0.5, 0.05], [0.177, 0.4, -65.667], [0, 1]),
    ("table 2, F", [0.317, 0.33, 0.35], [-0.158, -0.068, 0.105], [2]),
    ("table 3, n=4", [0.27, 0.26, 0.25, 0.22], [0.108, 0.001, -0.08], None),
    ("table 3, n=5", spread([0.22, 0.21, 0.2], 5), [0.132, 0.002, -0.1], None),
    ("table 3, n=6", spread([0.186666666667, 0.176666666667, 0.166666666667], 6), [0.155, 0.003, -0.12], None),
    ("table 3, n=7", spread([0.162857142857, 0.152857142857, 0.142857142857], 7), [0.177, 0.004, -0.14], None),
    ("table 3, n=8", spread([0.145, 0.135, 0.125], 8), [0.197, 0.005, -0.16], None),
    ("table 4, n=4", [0.5, 0.5, 0.0, 0.0], [0.5, 0.5], None),
    ("table 4, n=5", spread([0.5, 0.4472135955], 5), [0.642, 0.5], None),
    ("table 4, n=10", spread([0.5, 0.316227766017], 10), [0.874, 0.5], None),
    ("table 4, n=20", spread([0.5, 0.22360679775], 20), [0.955, 0.5], None),
    ("table 4, n=50", spread([0.5, 0.141421356237], 50), [0.989, 0.5], None),
    ("table 4, n=100", spread([0.5, 0.1], 100), [0.996, 0.5], None),
    ("table 5, n=2", [0.854, 0.146], [0.9, -19.032], None),
    ("table 5, n=3", [0.805, 0.195, 0], [0.9, -6.057], None),
    ("table 5, n=4", [0.765, 0.235, 0, 0], [0.9, -2.463], None),
    ("table 5, n=5", spread([0.732, 0.268], 5), [0.9, -1.038], None),
]
