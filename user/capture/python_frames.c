#include "capture/python_frames.h"

#include <stdbool.h>
#include <string.h>

#include <glib.h>

#define HASH_LENGTH 51

static const char known_packages[] =
    " flax equinox haiku keras penzai optax jaxopt optimistix lineax diffrax numpyro blackjax "
    "distrax tensorflow_probability tensorflow torch transformers diffusers orbax grain chex "
    "jaxtyping jax_plugins einops etils treescope numpy scipy ml_dtypes opt_einsum beartype "
    "typeguard wrapt tqdm absl click fire hydra typer ray IPython ipykernel ipykernel_launcher "
    "torchvision torchaudio torchmetrics lightning pytorch_lightning lightning_fabric accelerate "
    "timm "
    "peft deepspeed triton sympy "
    "tornado traitlets zmq debugpy pytest _pytest pluggy ";

bool python_path_begins_with(const char *path, const char *words)
{
    g_autofree char *word = g_strdup_printf(" %.*s ", (int)strcspn(path, "/."), path);

    return strstr(words, word);
}

bool python_is_known_package(const char *path)
{
    return python_path_begins_with(path, known_packages);
}

bool python_is_inductor_file(const char *file)
{
    const char *name = strrchr(file, '/');

    return name && name[1] == 'c' && strspn(name + 2, G_CSET_a_2_z "234567") == HASH_LENGTH &&
           g_str_equal(name + 2 + HASH_LENGTH, ".py");
}

static bool is_library(const char *file)
{
    const char *packages = g_strrstr(file, "-packages/");

    if (packages)
        return g_str_has_prefix(packages, "-packages/jax/") ||
               g_str_has_prefix(packages, "-packages/jaxlib/");
    /* Since 3.13, a frame of the file "__init__" lies between a constructor and its caller. */
    return g_str_equal(file, "__init__") || python_is_inductor_file(file) ||
           g_str_has_prefix(file, "<eval_with_key>") || g_str_has_prefix(file, "<frozen ") ||
           strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") ||
           strstr(file, "/jax/_src/");
}

enum frame_kind python_frame_kind(const char *file)
{
    return is_library(file) ? FRAME_PYTHON_LIBRARY : FRAME_PYTHON;
}
