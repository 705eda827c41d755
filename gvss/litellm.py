"""Let gvss choose LiteLLM's deployment for each image, and log it. It needs the extra gvss[litellm].

In a proxy's config, `callbacks: gvss.litellm.from_environment` makes one from GVSS_* variables.
"""

from gvss_cli.router.litellm_callback import Callback, callback_from_environment, choice_id

__all__ = ["Callback", "choice_id"]


def __getattr__(name: str) -> Callback:
    if name != "from_environment":
        raise AttributeError(f"module 'gvss.litellm' has no attribute '{name}'")
    # The proxy reads its config more than once, and two callbacks would log each call twice.
    return callback_from_environment()
