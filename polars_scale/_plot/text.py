"""Users' names and values, written so that a chart shows them as text."""

import re

# Vega pastes titles into expressions, where a line break is a syntax error. SVG has no controls.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# Vega looks labels up in JavaScript objects, which have these members already.
_BUILT_IN = re.compile(
    r"constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf|__\w+__"
)
_INVISIBLE = "\u200b"


def text(value: object) -> str:
    """Return the value as a label, with control characters spelled out as in `\\n`."""
    spelled = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))
    if _BUILT_IN.fullmatch(spelled):
        return spelled + _INVISIBLE
    # Altair puts a chart into a <script> as it is, and Vega-Lite a title into an expression.
    # An invisible space keeps "</script>" from ending the one, and a backslash the other's string.
    return re.sub(r"[<\\]", rf"\g<0>{_INVISIBLE}", spelled)
