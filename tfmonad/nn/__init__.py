"""The parts of neural networks: losses, convolutions, attention, and layers."""

from tfmonad.nn.attending import attention
from tfmonad.nn.convolution import conv1d, conv2d, conv2d_transpose, conv3d, depthwise_conv2d
from tfmonad.nn.layers import Conv, Dense, Embedding, conv, dense, embedding
from tfmonad.nn.lookup import embedding_lookup
from tfmonad.nn.losses import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tfmonad.nn.noise import dropout
from tfmonad.nn.normalization import BatchNorm, LayerNorm, batch_norm, layer_norm
from tfmonad.nn.parameters import glorot_uniform, he_normal
from tfmonad.nn.pooling import avg_pool2d, avg_pool3d, max_pool2d, max_pool3d

__all__ = [
    "BatchNorm",
    "Conv",
    "Dense",
    "Embedding",
    "LayerNorm",
    "attention",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "dense",
    "depthwise_conv2d",
    "dropout",
    "embedding",
    "embedding_lookup",
    "glorot_uniform",
    "he_normal",
    "layer_norm",
    "max_pool2d",
    "max_pool3d",
    "sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
]
