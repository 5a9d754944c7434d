"""Okabe and Ito's palette, whose colours stay apart for the colour-blind. Vermilion always means trouble."""

BLUE, SKY, GREEN, ORANGE, PURPLE, VERMILION = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#d55e00"
INK, GREY, EMPTY = "#1d2733", "#7b8794", "#eef1f4"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, INK)
RAMP = (
    *("#cfe1f2", "#b5d2ea", "#97c1e1", "#78add6", "#5a98ca"),
    *("#3f84bb", "#296ea8", "#195992", "#0f467a", "#083462"),
)
"""A shade for each tenth."""
SCALE = [[(step + end) / len(RAMP), colour] for step, colour in enumerate(RAMP) for end in (0, 1)]
"""The same for a heat map."""
