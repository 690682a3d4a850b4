"""ResNet-18 in PyTorch's functions, on a published state dict: the peer of examples/classify.py."""

import torch.nn.functional as F


def resnet18(state, x):
    """The logits of each image in (N, 3, H, W)."""

    def convolve(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = F.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        return F.batch_norm(x, *(state[f"{norm}.{part}"] for part in parts))

    x = F.max_pool2d(convolve(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in state
        y = convolve(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu_()
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        y += convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = y.relu_()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])
