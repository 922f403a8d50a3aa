"""The architectures of tests/zoo/zoo.py in plain PyTorch, since torchvision may not be installed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Layers = list[Any]


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    """Some layers, and a function that is given them and the input."""

    def __init__(self, function: Callable[..., Any], *layers: Any) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Any) -> Any:
        return self.function(x, *self.layers)


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Layers:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def classifier(layers: Layers, channels: int) -> Any:
    # The images come as NHWC, which is PyTorch's channels_last.
    start = Block(lambda x: x.permute(0, 3, 1, 2))
    model = nn.Sequential(start, *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))
    return model.to(memory_format=torch.channels_last)


def resnet50() -> Any:
    layers, channels = [*conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in [first_stride] + [1] * (count - 1):
            # As in Keras, the stride is in the first convolution.
            path = [*conv(channels, width, 1, stride), nn.ReLU(True), *conv(width, width, 3), nn.ReLU(True)]
            shortcut = conv(channels, 4 * width, 1, stride) if channels != 4 * width else []
            branches = nn.Sequential(*path, *conv(width, 4 * width, 1)), nn.Sequential(*shortcut)
            layers.append(Block(lambda x, main, side: main(x).add_(side(x)).relu_(), *branches))
            channels = 4 * width
    return classifier(layers, channels)


def inverted_residuals(stages: list[tuple[int, int, int, int, int]], activation: Any, has_gates: bool) -> Any:
    """Each stage is its expansion, window, output channels, number of blocks and first stride."""
    layers, channels = [*conv(3, 32, 3, 2), activation(True)], 32
    for expansion, size, outputs, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            wide, narrow = channels * expansion, channels // 4
            path = [*conv(channels, wide, 1), activation(True)] if expansion > 1 else []
            path += [*conv(wide, wide, size, stride, groups=wide), activation(True)]
            if has_gates:
                gate = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), nn.SiLU(True), nn.Conv2d(narrow, wide, 1)
                path.append(Block(lambda x, weigh: x * weigh(x).sigmoid_(), nn.Sequential(*gate)))
            block = nn.Sequential(*path, *conv(wide, outputs, 1))
            layers.append(Block(lambda x, main: x + main(x), block) if (stride, channels) == (1, outputs) else block)
            channels = outputs
    return classifier([*layers, *conv(channels, 1280, 1), activation(True)], 1280)


def mobilenet_v2() -> Any:
    stages = [(1, 3, 16, 1, 1), (6, 3, 24, 2, 2), (6, 3, 32, 3, 2), (6, 3, 64, 4, 2), (6, 3, 96, 3, 1)]
    return inverted_residuals([*stages, (6, 3, 160, 3, 2), (6, 3, 320, 1, 1)], nn.ReLU6, has_gates=False)


def efficientnet_b0() -> Any:
    stages = [(1, 3, 16, 1, 1), (6, 3, 24, 2, 2), (6, 5, 40, 2, 2), (6, 3, 80, 3, 2), (6, 5, 112, 3, 1)]
    return inverted_residuals([*stages, (6, 5, 192, 4, 2), (6, 3, 320, 1, 1)], nn.SiLU, has_gates=True)


def bert_mini() -> Any:
    def forward(ids: Any, tokens: Any, places: Any, norm: Any, head: Any, *blocks: Any) -> Any:
        x, is_padding = norm(tokens(ids) + places.weight[: ids.shape[1]]), ids == 0
        for block in blocks:
            x = block(x, src_key_padding_mask=is_padding)
        return head(x[:, 0])

    head = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 16))
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True) for _ in range(4)]
    return Block(forward, nn.Embedding(30522, 256), nn.Embedding(512, 256), nn.LayerNorm(256), head, *blocks)


def lstm2() -> Any:
    layers = nn.LSTM(64, 256, num_layers=2, batch_first=True), nn.Linear(256, 16)
    return Block(lambda x, lstm, head: head(lstm(x)[0][:, -1]), *layers)


def mlp_small() -> Any:
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(True), nn.Linear(64, 64), nn.ReLU(True), nn.Linear(64, 10))


MODELS: dict[str, Callable[[], Any]] = {
    build.__name__: build for build in (mlp_small, mobilenet_v2, resnet50, efficientnet_b0, bert_mini, lstm2)
}
