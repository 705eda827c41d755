from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def environment() -> Environment:
    """These pages share the report's colours, badges and tables."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("gvss_cli.render.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
