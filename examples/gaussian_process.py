"""Fits a Gaussian process to noisy samples of a curve, by differentiating through `cholesky`.

python examples/gaussian_process.py
"""

import strida as sd

POINTS, NOISE, STEPS = 120, 0.1, 150


def curve(x: sd.Tensor) -> sd.Tensor:
    """What the samples come from."""
    return sd.sin(2 * x) + 0.3 * x


def covariance(a: sd.Tensor, b: sd.Tensor, length: sd.Tensor, height: sd.Tensor) -> sd.Tensor:
    """The squared exponential kernel, for each pair of points."""
    return height**2 * sd.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def factor(x: sd.Tensor, length: sd.Tensor, height: sd.Tensor, noise: sd.Tensor) -> sd.Tensor:
    """The Cholesky factor of the samples' covariance."""
    return sd.linalg.cholesky(covariance(x, x, length, height) + noise**2 * sd.eye(len(x)))


def fit(x: sd.Tensor, y: sd.Tensor) -> sd.Tensor:
    """The length, height and noise under which the samples are most likely."""
    logarithms = sd.zeros(3, requires_grad=True)
    optimizer = sd.optim.Adam([logarithms], lr=0.08)
    for step in range(1, STEPS + 1):
        lower = factor(x, *sd.exp(logarithms))
        white = sd.linalg.solve(lower, y)
        loss = white @ white / 2 + sd.log(lower.diagonal()).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 30 == 0 or step == 1:
            print(f"step {step:3}  loss {loss.detach():8.2f}")
    return sd.exp(logarithms.detach())


def main() -> None:
    """Makes up samples, fits them, and predicts the curve between them."""
    x = sd.rand(POINTS, low=-3, high=3, seed=0)
    y = curve(x) + sd.randn(POINTS, std=NOISE, seed=1)
    length, height, noise = fit(x, y)
    print(f"length {length:.3f}  height {height:.3f}  noise {noise:.3f} (true {NOISE})")

    new, lower = sd.linspace(-2.5, 2.5, 6), factor(x, length, height, noise)
    weights = sd.linalg.solve(lower, covariance(x, new, length, height))
    means = sd.linalg.solve(lower, y) @ weights
    spreads = sd.sqrt(height**2 - (weights**2).sum(0))
    for at, mean, spread in zip(new, means, spreads, strict=True):
        print(f"f({at:4.1f}) = {mean:6.3f} +- {spread:.3f}  (true {curve(at):6.3f})")


if __name__ == "__main__":
    main()
