"""A Flax NNX image classifier with batch norm and Optax, which updates its metrics in each step."""

import jax
import numpy as np
import optax
from flax import nnx

from corpus import truth


class Classifier(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(1, 8, kernel_size=(3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.hidden = nnx.Linear(8 * 8 * 8, 2048, rngs=rngs)
        self.out = nnx.Linear(2048, 10, rngs=rngs)

    def __call__(self, x):
        x = nnx.relu(self.norm(self.conv(x)))
        x = nnx.avg_pool(x, window_shape=(2, 2), strides=(2, 2)).reshape(len(x), -1)
        x = self.hidden(x)  # @hidden
        return self.out(nnx.relu(x))


def loss_of(model, images, labels):
    logits = model(images)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits


@nnx.jit
def train_step(model, optimizer, metrics, images, labels):
    (loss, logits), grads = nnx.value_and_grad(loss_of, has_aux=True)(model, images, labels)
    metrics.update(loss=loss, logits=logits, labels=labels)
    optimizer.update(model, grads)
    return loss


def job(cache, seconds):
    hits = truth.use_cache(cache)
    random = np.random.default_rng(0)
    images = random.normal(size=(384, 16, 16, 1)).astype("float32")
    labels = random.integers(10, size=384)
    model = Classifier(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(0.005, momentum=0.9), wrt=nnx.Param)
    metrics = nnx.MultiMetric(accuracy=nnx.metrics.Accuracy(), loss=nnx.metrics.Average("loss"))

    def step(n):
        with jax.profiler.StepTraceAnnotation("train", step_num=n):
            return train_step(model, optimizer, metrics, images, labels)

    float(step(0)), float(step(1))
    yield {"cache_hits": len(hits)}
    seen = truth.train(step, seconds, every=5)
    yield seen | {"launches": {"jit_train_step": seen["steps"]}}
