"""A neural ODE: an Equinox network as the vector field, solved by Diffrax with adaptive steps."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from corpus import truth


class Field(eqx.Module):
    mlp: eqx.nn.MLP

    def __call__(self, t, y, args):
        return self.mlp(y)  # @field


class NeuralODE(eqx.Module):
    field: Field

    def __call__(self, times, start):
        return diffrax.diffeqsolve(  # @solve
            diffrax.ODETerm(self.field),
            diffrax.Tsit5(),
            t0=times[0],
            t1=times[-1],
            dt0=times[1] - times[0],
            y0=start,
            stepsize_controller=diffrax.PIDController(rtol=1e-3, atol=1e-6),
            saveat=diffrax.SaveAt(ts=times),
        ).ys


def job(cache, seconds):
    hits = truth.use_cache(cache)
    times = jnp.linspace(0, 3, 20)
    phases = jax.random.normal(jax.random.key(0), (64, 1, 2))
    paths = jnp.sin(times[None, :, None] + phases)
    model = NeuralODE(Field(eqx.nn.MLP(2, 2, 128, 2, jnp.tanh, key=jax.random.key(1))))
    optimiser = optax.adabelief(1e-5)
    state = optimiser.init(eqx.filter(model, eqx.is_inexact_array))

    @eqx.filter_value_and_grad
    def loss_of(model, times, paths):
        return jnp.mean((paths - jax.vmap(model, in_axes=(None, 0))(times, paths[:, 0])) ** 2)

    @eqx.filter_jit
    def make_step(model, state, times, paths):
        loss, grads = loss_of(model, times, paths)
        updates, state = optimiser.update(grads, state)
        return loss, eqx.apply_updates(model, updates), state

    def step(n):
        nonlocal model, state
        loss, model, state = make_step(model, state, times, paths)
        return loss

    float(step(0)), float(step(1))
    yield {"cache_hits": len(hits)}
    seen = truth.train(step, seconds)
    yield seen | {"launches": {"jit_make_step": seen["steps"]}}
