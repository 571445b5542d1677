"""MPN's heatmap decoding in torch, for a GPU and for exported graphs."""

import torch
from torch import Tensor, nn

from posekit.core.geometry import Size
from posekit.methods.heatmaps import HEATMAP_STRIDE, blur_matrix
from posekit.methods.mpn.options import MpnDecoding


class TensorHeatmapDecoder(nn.Module):
    """Does on tensors what `decode.py` and `heatmaps.py` do in NumPy. The latter explains each step."""

    across: Tensor
    """The blur along x, as a matrix."""
    down: Tensor
    """The blur along y, as a matrix."""
    near: Tensor
    """The offsets of the 3x3 cells around a cell, in a flattened heatmap."""
    last_inner: Tensor
    """The x and y of the last cell that has neighbours on all sides."""

    def __init__(self, crop: Size, options: MpnDecoding) -> None:
        super().__init__()
        self.width, height = (side // HEATMAP_STRIDE for side in crop)
        self.dark = options.subpixel == "dark"
        self.register_buffer("across", torch.tensor(blur_matrix(self.width, options.blur).T.copy()))
        self.register_buffer("down", torch.tensor(blur_matrix(height, options.blur)))
        steps = torch.arange(-1, 2)
        self.register_buffer("near", (steps[:, None] * self.width + steps).flatten())
        self.register_buffer("last_inner", torch.tensor([self.width - 2.0, height - 2.0]))

    def forward(self, heatmaps: Tensor) -> tuple[Tensor, Tensor]:
        """Turn heatmaps (N, K, H, W) into positions in the crops (N, K, 2) and confidences (N, K)."""
        smooth = (self.down @ heatmaps @ self.across).flatten(2)
        best = smooth.argmax(2, keepdim=True)
        confidence = heatmaps.flatten(2).gather(2, best)[:, :, 0].clamp(0, 1).nan_to_num()
        cells = self._dark(smooth, self._cells(best)) if self.dark else self._quarter(smooth, best)
        return (cells + 0.5) * HEATMAP_STRIDE - 0.5, confidence

    def _cells(self, index: Tensor) -> Tensor:
        """Convert indices into a flattened heatmap (N, K, 1) to x and y, (N, K, 2)."""
        rows = torch.div(index, self.width, rounding_mode="trunc")
        return torch.cat([index - rows * self.width, rows], dim=2).float()

    def _quarter(self, maps: Tensor, best: Tensor) -> Tensor:
        peaks = self._cells(best)
        second_best = maps.scatter(2, best, -1e30).argmax(2, keepdim=True)
        towards = self._cells(second_best) - peaks
        return peaks + 0.25 * towards / (towards * towards).sum(2, keepdim=True).sqrt().clamp(min=1)

    def _dark(self, maps: Tensor, peaks: Tensor) -> Tensor:
        centres = torch.minimum(peaks.clamp(min=1), self.last_inner)
        index = (centres[:, :, 1:] * self.width + centres[:, :, :1]).long() + self.near
        up_left, up, up_right, left, middle, right, down_left, down, down_right = (
            maps.gather(2, index).clamp(min=1e-10).log().split(1, dim=2)
        )
        dx = (right - left) / 2
        dy = (down - up) / 2
        dxx = right - 2 * middle + left
        dyy = down - 2 * middle + up
        dxy = (down_right - down_left - up_right + up_left) / 4
        determinant = dxx * dyy - dxy * dxy
        step = torch.cat([dxy * dy - dyy * dx, dxy * dx - dxx * dy], dim=2) / determinant.clamp(min=1e-12)
        maxima = torch.minimum(torch.maximum(centres + step, peaks - 1), peaks + 1)
        has_maximum = (dxx < 0) & (determinant > 1e-12)
        return torch.where(has_maximum, maxima, peaks)
