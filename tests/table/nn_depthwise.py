"""Further rows for convolutions, whose groups each have one input channel."""

from table.nn_convolution import cases, conv, conv_transpose, large_cases
from table.products import product

# (input, weight, perhaps a bias, keywords)
SMALL = {
    "conv1d": [
        ((2, 5, 19), (5, 1, 4), (5,), {"padding": [(3, 0)], "groups": 5}),
        ((3, 70), (6, 1, 3), {"stride": 3, "dilation": 2, "groups": 3}),
    ],
    "conv2d": [
        ((1, 17, 5, 7), (17, 1, 3, 3), (17,), {"padding": 1, "groups": 17}),
        ((2, 2, 7, 9), (6, 1, 2, 5), {"stride": (3, 2), "padding": (4, (0, 2)), "groups": 2}),
    ],
    "conv_transpose2d": [
        ((2, 5, 3, 4), (5, 1, 4, 4), (5,), {"stride": 2, "padding": 1, "groups": 5}),
        ((6, 4, 5), (6, 1, 2, 3), {"stride": (3, 2), "dilation": 2, "groups": 2}),
    ],
}
LARGE = {
    "conv1d": [((1, 19, 1500), (19, 1, 9), (19,), {"padding": 4, "groups": 19})],
    "conv2d": [
        ((3, 37, 14, 14), (37, 1, 3, 3), (37,), {"padding": 1, "groups": 37}),
        ((1, 3, 90, 131), (3, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 3}),
    ],
    "conv_transpose2d": [
        ((1, 40, 23, 29), (40, 1, 3, 3), (20,), {"stride": 2, "padding": 1, "groups": 20})
    ],
}

ROWS = [
    product(
        f"nn.{name}",
        conv_transpose if "transpose" in name else conv,
        cases(SMALL[name]),
        large_cases(LARGE[name]),
    )
    for name in SMALL
]
