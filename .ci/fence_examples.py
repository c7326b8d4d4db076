"""A Griffe extension for the API reference, which would otherwise render a docstring's `Example:` code as prose."""

import re

import griffe

# The heading, and the indented or empty lines below it.
EXAMPLE_SECTION = re.compile(r"^Example:\n((?: {4}.*\n|\n)+)", re.MULTILINE)


def fence_example(section: re.Match[str]) -> str:
    code = section[1].rstrip()
    if "```" in code:
        return section[0]
    language = "pycon" if ">>>" in code else "python"
    return f"Example:\n    ```{language}\n{code}\n    ```\n\n"


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **kwargs: object) -> None:
        if obj.docstring:
            obj.docstring.value = EXAMPLE_SECTION.sub(fence_example, obj.docstring.value + "\n").rstrip()
