"""A Griffe extension for the API reference, which would otherwise show `**options` instead of the parameters."""

import griffe

DECORATORS = {"function_signature", "method_signature"}  # from firth.options.parameters


def expand_options(function: griffe.Function, call: griffe.ExprCall) -> None:
    """Replace the `**options` of `function` by the fields of the dataclass that its decorator `call` names."""
    parameters_class = function.modules_collection[call.arguments[0].canonical_path]
    shows_defaults = "show_defaults=False" not in str(call)
    options = {option.name: option for option in parameters_class.parameters}
    parameters = [parameter for parameter in function.parameters if parameter.kind != griffe.ParameterKind.var_keyword]
    for parameter in parameters:
        option = options.pop(parameter.name, None)
        if option and shows_defaults:
            parameter.default = option.default
    for option in options.values():
        if option.kind == griffe.ParameterKind.keyword_only:
            default = option.default if shows_defaults else "..."
            parameters.append(
                griffe.Parameter(option.name, annotation=option.annotation, kind=option.kind, default=default)
            )
    function.parameters = griffe.Parameters(*parameters)


def expand_members(parent: griffe.Object) -> None:
    for member in parent.members.values():
        if isinstance(member, griffe.Module | griffe.Class):
            expand_members(member)
        elif isinstance(member, griffe.Function):
            for decorator in member.decorators:
                if decorator.callable_path.rpartition(".")[2] in DECORATORS:
                    expand_options(member, decorator.value)


class ExpandOptions(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **kwargs: object) -> None:
        expand_members(pkg)
