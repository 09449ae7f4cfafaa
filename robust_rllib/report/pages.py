"""What a report's page and an audit's share."""

import base64

import jinja2

from robust_rllib.report.formats import Strong


def templates(package: str = "robust_rllib.report") -> jinja2.Environment:
    """That package's, which may include this one's. Whatever is put into them stays text."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each, "") for each in (package, "robust_rllib.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.tests["strong"] = lambda text: isinstance(text, Strong)
    return environment
