"""Fits a predator-prey model to noisy counts, by differentiating a simulation that works in place.

python examples/fit_simulation.py [--out fit.png]
"""

import argparse

import strida as sd

NAMES = ("prey births", "predation", "predator deaths", "predator births")
TRUE_RATES = (1.1, 0.4, 0.9, 0.15)
START, STEPS, DT, EVERY = (9.0, 1.5), 240, 0.05, 8


def simulate(rates: sd.Tensor) -> sd.Tensor:
    """Prey and predators over time, written row by row into plain zeros, as in NumPy."""
    path = sd.zeros((STEPS + 1, 2))
    path[0] = START
    for i in range(STEPS):
        now = path[i + 1]
        now[...] = path[i]
        now[0] *= sd.exp(DT * (rates[0] - rates[1] * now[1]))
        now[1] *= sd.exp(DT * (rates[3] * now[0] - rates[2]))
    return path


def fit(observed: sd.Tensor, guess: sd.Tensor) -> sd.Tensor:
    """The rates that best explain the observations, by Adam on their logarithms."""

    def loss(log_rates: sd.Tensor) -> sd.Tensor:
        return sd.mean(sd.log(simulate(sd.exp(log_rates))[::EVERY] / observed) ** 2)

    log_rates, mean, square = sd.log(guess), 0, 0
    for step in range(1, 121):
        value, gradient = sd.value_and_grad(loss)(log_rates)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        log_rates -= 0.03 * mean / (1 - 0.9**step) / sd.sqrt(square / (1 - 0.99**step))
        if step % 20 == 0 or step == 1:
            print(f"step {step:3}  loss {value:.5f}")
    return sd.exp(log_rates)


def main() -> None:
    """Makes up observations, fits them, and draws the result."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", default="fit.png", help="the picture to write (default: fit.png)")
    out = parser.parse_args().out
    try:
        from matplotlib.figure import Figure
    except ImportError:
        parser.exit(1, "fit_simulation.py needs matplotlib: pip install '.[examples]'\n")

    truth = simulate(sd.asarray(TRUE_RATES))[::EVERY]
    observed = truth * sd.exp(sd.randn(truth.shape, std=0.08, seed=0))
    guess = sd.asarray([0.9, 0.3, 1.0, 0.2])
    rates = fit(observed, guess)
    for name, found, true in zip(NAMES, rates, TRUE_RATES, strict=True):
        print(f"{name:16} {found:.3f}  (true {true})")

    time, before, after = sd.arange(STEPS + 1) * DT, simulate(guess), simulate(rates)
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "time", "ylabel": "population"})
    for column, (animal, colour) in enumerate((("prey", "C0"), ("predators", "C3"))):
        axes.plot(time[::EVERY], observed[:, column], "o", c=colour, label=f"{animal}, counted")
        axes.plot(time, before[:, column], ":", c=colour, label="first guess")
        axes.plot(time, after[:, column], c=colour, label="fit")
    figure.legend(loc="outside right upper")
    try:
        figure.savefig(out, dpi=120)
    except (OSError, ValueError) as error:
        parser.exit(1, f"cannot write {out}: {error}\n")
    print(f"wrote {out}")


if __name__ == "__main__":
    main()
