"""Modules of the kinds that people write, each with the shapes of its inputs."""

import torch
from torch import nn
from torch.nn import functional as F

IMAGE, SIGNAL, TOKENS, VOLUME = (1, 4, 9, 11), (1, 4, 20), (2, 5, 8), (1, 2, 4, 5, 6)


class Formula(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


class Streaming(nn.Module):
    """A causal convolution and a recurrent cell, which keep their past in buffers."""

    def __init__(self):
        super().__init__()
        self.conv, self.cell = nn.Conv1d(4, 6, 3), nn.GRUCell(6, 5)
        self.past, self.hidden = nn.Buffer(torch.zeros(1, 4, 2)), nn.Buffer(torch.rand(1, 5))

    def forward(self, x):
        x = torch.cat([self.past, x], 2)
        self.past.copy_(x[..., -2:])
        self.hidden = self.cell(self.conv(x).mean(2), self.hidden)
        return self.hidden


def block(*more, **options):
    return nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, **options), nn.BatchNorm2d(4), *more)


def excitation():
    layers = nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 2, 1), nn.SiLU(), nn.Conv2d(2, 4, 1)
    return nn.Sequential(*layers, nn.Hardsigmoid())


def encoder(**options):
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)


def rotary(x):
    angles = torch.outer(torch.arange(5.0), 100 ** -(torch.arange(4) / 4)).repeat(1, 2)
    left, right = x.chunk(2, -1)
    return x * angles.cos() + torch.cat([-right, left], -1) * angles.sin()


def patches(embed, layer, x):
    tokens = embed(x).flatten(2).transpose(1, 2)
    return layer(torch.cat([tokens.new_ones(1, 1, 8), tokens], 1))[:, 0]


def mixture(gate, first, second, x):
    weights = gate(x).softmax(-1)
    chosen = F.one_hot(weights.argmax(-1), 2) * weights
    return chosen[..., :1] * first(x) + chosen[..., 1:] * second(x)


def box_head(head, x):
    y = head(x).permute(0, 2, 3, 1).sigmoid()
    grid = torch.stack(torch.meshgrid(torch.arange(11), torch.arange(9), indexing="xy"), -1)
    y[..., :2] = (y[..., :2] * 2 + grid) * 8
    y[..., 2:4] = (y[..., 2:4] * 2) ** 2
    return y.reshape(1, -1, 6)


def spectrum(x):
    frames = torch.stft(x[0], 8, 4, window=torch.hann_window(8), return_complex=True)
    return (frames.abs() ** 2 + 1e-3).log()


def padding_of(x):
    return x[..., 0] > x[..., :1, 0]


KINDS = {
    "perceptron": lambda: (nn.Sequential(nn.Linear(8, 9), nn.Tanh(), nn.Linear(9, 3)), TOKENS),
    "classifier": lambda: (
        block(nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(80, 5)),
        IMAGE,
    ),
    "residual": lambda: (Formula(lambda f, x: (f(x) + x).relu(), block()), IMAGE),
    "depthwise": lambda: (block(nn.ReLU6(), nn.Conv2d(4, 6, 1), groups=4, stride=2), IMAGE),
    "grouped": lambda: (block(nn.ChannelShuffle(2), nn.Hardswish(), groups=2), IMAGE),
    "dilated": lambda: (block(nn.PReLU(4), dilation=2), IMAGE),
    "reflected": lambda: (block(nn.InstanceNorm2d(4), padding_mode="reflect"), IMAGE),
    "circular": lambda: (block(nn.Mish(), padding_mode="circular"), IMAGE),
    "same": lambda: (nn.Conv2d(4, 3, 4, padding="same"), IMAGE),
    "excitation": lambda: (Formula(lambda f, x: x * f(x), excitation()), IMAGE),
    "inception": lambda: (
        Formula(lambda f, x: torch.cat([f(x), F.avg_pool2d(x, 3, 1, 1)], 1), block()),
        IMAGE,
    ),
    "u-net": lambda: (
        Formula(
            lambda down, up, x: torch.cat([x, up(down(x))], 1),
            block(nn.LeakyReLU(), stride=2),
            nn.ConvTranspose2d(4, 2, 3, 2, 1),
        ),
        IMAGE,
    ),
    "pyramid": lambda: (
        Formula(lambda x: x + F.interpolate(F.max_pool2d(x, 2, ceil_mode=True), (9, 11))),
        IMAGE,
    ),
    "segmenter": lambda: (block(nn.Upsample(scale_factor=1.7, mode="bilinear")), IMAGE),
    "bicubic": lambda: (nn.Upsample((7, 20), mode="bicubic", align_corners=True), IMAGE),
    "upscaler": lambda: (block(nn.PixelShuffle(2), nn.Hardtanh()), IMAGE),
    "adaptive pooling": lambda: (nn.AdaptiveAvgPool2d((4, 3)), IMAGE),
    "group norm": lambda: (nn.Sequential(nn.GroupNorm(2, 4), nn.GELU("tanh")), IMAGE),
    "local response": lambda: (nn.LocalResponseNorm(3, 0.5), IMAGE),
    "unfold": lambda: (nn.Unfold(3, padding=1, stride=2), IMAGE),
    "warp": lambda: (Formula(F.grid_sample), IMAGE, (1, 3, 5, 2)),
    "box head": lambda: (Formula(box_head, nn.Conv2d(4, 6, 1)), IMAGE),
    "video": lambda: (nn.Sequential(nn.Conv3d(2, 3, 2), nn.ELU(), nn.AvgPool3d(2)), VOLUME),
    "temporal": lambda: (nn.Sequential(nn.Conv1d(4, 6, 3, dilation=2), nn.GLU(1)), SIGNAL),
    "vocoder": lambda: (nn.utils.weight_norm(nn.ConvTranspose1d(4, 2, 4, 2, 1)), SIGNAL),
    "spectral norm": lambda: (nn.utils.spectral_norm(nn.Linear(8, 3)), TOKENS),
    "spectrum": lambda: (Formula(spectrum), SIGNAL),
    "streaming": lambda: (Streaming(), SIGNAL),
    "lstm": lambda: (nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True), TOKENS),
    "gru": lambda: (nn.GRU(8, 4), TOKENS),
    "rnn": lambda: (nn.RNN(8, 4, nonlinearity="relu"), TOKENS),
    "lstm cell": lambda: (nn.LSTMCell(8, 4), (2, 8)),
    "embedding": lambda: (
        Formula(lambda f, x: f((x.abs() * 3).long().clamp(max=9)).mean(1), nn.Embedding(10, 4)),
        (2, 5),
    ),
    "encoder": lambda: (encoder(), TOKENS),
    "padded encoder": lambda: (
        Formula(lambda f, x: f(x, src_key_padding_mask=padding_of(x)), encoder(norm_first=True)),
        TOKENS,
    ),
    "decoder": lambda: (nn.TransformerDecoderLayer(8, 2, 16, batch_first=True), TOKENS, (2, 3, 8)),
    "cross attention": lambda: (nn.MultiheadAttention(8, 2), TOKENS, (3, 5, 8), (3, 5, 8)),
    "causal attention": lambda: (
        Formula(lambda x: F.scaled_dot_product_attention(rotary(x), rotary(x), x, is_causal=True)),
        TOKENS,
    ),
    "vision transformer": lambda: (
        Formula(patches, nn.Conv2d(4, 8, 3, 3), encoder(activation="gelu")),
        IMAGE,
    ),
    "gated block": lambda: (
        Formula(lambda norm, f, x: F.silu(f(norm(x))) * x, nn.RMSNorm(8), nn.Linear(8, 8)),
        TOKENS,
    ),
    "mixture": lambda: (Formula(mixture, *[nn.Linear(8, n) for n in (2, 4, 4)]), TOKENS),
    "siamese": lambda: (nn.CosineSimilarity(-1), TOKENS, TOKENS),
    "bilinear": lambda: (nn.Bilinear(8, 8, 3), TOKENS, TOKENS),
    "graph": lambda: (Formula(lambda a, x: torch.einsum("ij,bjc->bic", a, x)), (5, 5), TOKENS),
    "retrieval": lambda: (
        Formula(lambda x: F.normalize(x, dim=-1).log_softmax(-1).topk(3)),
        TOKENS,
    ),
    "statistics": lambda: (Formula(lambda x: torch.cat(torch.std_mean(x.cumsum(1), 2))), TOKENS),
}
