"""Traits of a prompt's text that image models are known to find hard. The patterns are for English."""

from dataclasses import dataclass
from functools import cached_property

from gvss_cli.core.patterns import Pattern


@dataclass(frozen=True)
class Trait:
    name: str
    # Completes "prompts that ...".
    meaning: str
    text: str

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.text)


def _words(*lists: str) -> str:
    """Any of these, as whole words. They are separated by commas, and a space may also be a hyphen."""
    return rf"\b({'|'.join(word.replace(' ', '[ -]') for words in lists for word in words.split(', '))})\b"


QUOTED = r""""[^"]+"|[“„«「][^”“»」]+[”“»」]|(^|[\s:(])['‘][^'’]+['’]($|[\s.,;:!?)])"""  # noqa: RUF001
_WRITING = _words(
    "says, saying, that reads, written, spelled, spelling, the words?, text, the letters?, calligraphy",
    "lettering, typography, caption(ed)?, inscribed, inscription, labell?ed, titled, slogan, headline",
    "logos?, symbols?, emblems?, stickers?, signage",
)
# Before a space, which leaves out "two-tone" and "three-quarter view".
_NUMBERS = r"(\b(two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty)|(^|\s)([2-9]|1[0-9]|20)) [a-z]{3}"
_COUNTS = _words("(thir|four|fif|six)teen, dozens?, hundreds?, thousands?, trio, exactly one, only one")
_POSITIONS = _words(
    "left of, right of, (on|to|at) (the|its|his|her|their) (left|right), on top of, atop, above, below, beneath",
    "under, underneath, behind, in front of, next to, beside, between, inside, stacked, surrounded by",
)
_NEGATIONS = _words(
    "no, not, without, never, none, nothing, nobody, neither, nor, except, lacking, devoid, cannot"
)
_VIEWPOINTS = _words(
    "views? (of|from), viewed from, seen from, from (above|below|behind|the side|the top), close ?up, macro",
    "(top|side|front|rear|back|aerial|overhead|profile|eye|street|quarters?) view, top down, aerial, overhead",
    "(low|high|wide|dutch) angle, (wide|long|medium|drone) shot, fish ?eye, isometric, perspective, pov",
    "zoomed (in|out), panorama, panoramic, looking (up|down) at",
)
_STYLES = _words(
    "styled?, paintings?, watercolou?rs?, oil on canvas, sketch, drawings?, illustrations?, cartoons?, anime, manga",
    "comics?, (pixel|line|pop|concept|digital|vector|clip|abstract) ?art, art (deco|nouveau), render(ing)?, woodcut",
    "engraving, etching, charcoal, mosaic, origami, stained glass, graffiti, low poly, ukiyo e, photo ?realistic",
    "(impression|cub|surreal|expression|minimal)is[tm], cyberpunk, steampunk, baroque, renaissance, black and white",
)
_PEOPLE = _words(
    "person, people, humans?, man, men, woman, women, boys?, girls?, child, children, kids?, baby, babies, toddlers?",
    "teenagers?, lady, ladies, gentleman, guy, family, crowd, friends, mother, father, grand(mother|father|ma|pa)",
    "bride, selfie, (business|police|fire|fisher)(wo)?m[ae]n, kings?, queens?, prince(ss)?",
    "(doctor|nurse|chef|teacher|student|worker|farmer|soldier|dancer|singer|musician|player|athlete|scientist)s?",
)

# The rarer and harder ones come first, since as cells the first that matches wins.
TRAITS = (
    Trait("quoted-text", "ask for text or a logo in the image", f"{QUOTED}|{_WRITING}"),
    Trait("negation", "say what must not be there", rf"{_NEGATIONS}|[a-z]n['’]t\b"),  # noqa: RUF001
    Trait("counting", "say how many", f"{_COUNTS}|{_NUMBERS}"),
    Trait("viewpoint", "say where the camera is", _VIEWPOINTS),
    Trait("position", "say where things are", _POSITIONS),
    Trait("style", "name a style or a medium", _STYLES),
    Trait("people", "have people in them", _PEOPLE),
    Trait("long-prompt", "have 25 words or more", r"^\s*(\S+\s+){24}\S"),
    Trait("short-prompt", "have 3 words or fewer", r"^\s*\S{1,20}(\s+\S{1,20}){0,2}\s*$"),
)
