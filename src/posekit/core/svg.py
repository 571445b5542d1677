"""Poses as an SVG picture, which is how a notebook shows them."""

from typing import TYPE_CHECKING

import numpy as np

from posekit.core.style import INK, MIN_CONFIDENCE, Strokes, figures

if TYPE_CHECKING:
    from posekit.core.poses import Poses

_SIDE = 360
"""The longer side of the drawing in pixels, without its margin."""
_MARGIN = 32


def poses_svg(poses: Poses) -> str:
    """Draw the poses as SVG, each captioned with its score, and with its track id if it has one."""
    if not len(poses):
        return _document(90, 30, [_caption(45, 20, "nobody", "white")])
    points = np.concatenate([poses.xy[poses.confidence > 0], poses.boxes.reshape(-1, 2)])
    top_left = points.min(axis=0)
    extent = np.ptp(points, axis=0)
    zoom = _SIDE / max(extent.max(), 1.0)
    fitted = poses.transformed(np.column_stack([zoom * np.eye(2), _MARGIN - zoom * top_left]))
    parts = []
    for person, figure in enumerate(figures(fitted, MIN_CONFIDENCE)):
        parts += [_strokes(side, max(1.0, figure.width)) for side in (figure.full, figure.pale)]
        left, top, right, _ = fitted.boxes[person]
        text = f"{poses.score[person]:.2f}"
        if poses.track_ids is not None and poses.track_ids[person] >= 0:
            text = f"#{poses.track_ids[person]} {text}"
        parts.append(_caption((left + right) / 2, top - 10, text, f"rgb{figure.full.colour}"))
    width, height = zoom * extent + 2 * _MARGIN
    return _document(width, height, parts)


def _document(width: float, height: float, parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}">'
        f'<rect width="100%" height="100%" rx="6" fill="rgb{INK}"/>{"".join(parts)}</svg>'
    )


def _strokes(side: Strokes, width: float) -> str:
    limbs = "".join(f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" for (x1, y1), (x2, y2) in side.limbs)
    joints = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{width:.1f}"/>' for x, y in side.joints)
    colour = f"rgb{side.colour}"
    return f'<g fill="{colour}"><path d="{limbs}" stroke="{colour}" stroke-width="{width:.1f}"/>{joints}</g>'


def _caption(x: float, y: float, text: str, colour: str) -> str:
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle"'
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}" {style}>{text}</text>'
