"""The command completion."""

from typing import Annotated, Literal

from cyclopts import App, Parameter


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="The shell.")],
    /,
    *,
    app: Annotated[App, Parameter(parse=False)],
) -> int:
    """Print a script that completes pivot's commands and flags in a shell."""
    print(app.generate_completion(prog_name="pivot", shell=shell))
    if shell == "zsh":
        # Without this the script works from a folder in fpath, but not when it is sourced.
        print("compdef _cyclopts_pivot pivot")
        print('if [[ "$funcstack[1]" == _pivot ]]; then _cyclopts_pivot "$@"; fi')
    return 0
