"""A Flax Linen language model with dropout and AdamW. It logs its loss every tenth step."""

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState

from corpus import truth

VOCABULARY, WIDTH, TOKENS, BATCH = 256, 96, 48, 8


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        h = nn.LayerNorm()(x)
        x = x + nn.MultiHeadDotProductAttention(num_heads=4)(h, mask=mask)
        h = nn.LayerNorm()(x)
        h = nn.Dense(16 * WIDTH, name="up")(h)  # @up
        h = nn.Dense(WIDTH, name="down")(nn.relu(h))  # @down
        return x + nn.Dropout(0.1, deterministic=False)(h)


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, WIDTH)(tokens)
        mask = nn.make_causal_mask(tokens)
        for _ in range(2):
            x = Block()(x, mask)
        return nn.Dense(VOCABULARY)(nn.LayerNorm()(x))


@jax.jit
def train_step(state, tokens, key):
    def loss_of(params):
        rngs = {"dropout": jax.random.fold_in(key, state.step)}
        logits = state.apply_fn(params, tokens[:, :-1], rngs=rngs)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, grads = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=grads), loss


def job(cache, seconds):
    hits = truth.use_cache(cache)
    batches = np.random.default_rng(0).integers(VOCABULARY, size=(16, BATCH, TOKENS + 1))
    model, key = Transformer(), jax.random.key(0)
    params = jax.jit(model.init)({"params": key, "dropout": key}, batches[0, :, :-1])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adamw(1e-3))

    def step(n):
        nonlocal state
        state, loss = train_step(state, batches[n % len(batches)], key)
        return loss

    float(step(0)), float(step(1))
    yield {"cache_hits": len(hits)}
    seen = truth.train(step, seconds, every=10)
    yield seen | {"launches": {"jit_train_step": seen["steps"]}}
