"""JAX looks for /dev/nvidiactl before it tries CUDA. As one of its plugins, this says yes."""

from jax._src import hardware_utils


def initialize():
    hardware_utils.has_visible_nvidia_gpu = lambda: True
