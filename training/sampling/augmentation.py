"""Photometric augmentation: resolution, motion blur, color and noise."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from cswin.sequences.boxes import Frame
from cswin.training.sampling.settings import PhotometricSettings

LUMA = (0.299, 0.587, 0.114)


def reduce_resolution(rng: Generator, crop: Frame, factor: float) -> Frame:
    """Downscale a square `crop` by `factor`, JPEG-compress it half of the time, and upscale it again."""
    size = len(crop)
    side = round(size / max(factor, 1))
    small = cv2.resize(cv2.blur(crop, (int(factor / 2) * 2 + 1,) * 2), (side, side))
    if rng.random() < 0.5:
        encoded = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])[1]
        small = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return np.asarray(cv2.resize(small, (size, size)), np.uint8)


def apply_motion_blur(rng: Generator, crop: Frame) -> Frame:
    """Blur `crop` along a random direction, by up to 6 pixels to each side."""
    radius, angle = int(rng.integers(1, 7)), rng.uniform(0, np.pi)
    x, y = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = np.zeros((2 * y + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(kernel, (abs(x) - x, 0), (abs(x) + x, 2 * y), 1)
    return np.asarray(cv2.filter2D(crop, -1, kernel / kernel.sum()), np.uint8)


def apply_color_jitter(batch: dict[str, Tensor], lighting: PhotometricSettings) -> dict[str, Tensor]:
    """Jitter the colors of a batch on its device: strongly per sample, and less between a sample's crops."""
    templates, search = batch["templates"], batch["search"][:, None]

    def sample_uniform(*shape: int) -> Tensor:
        return torch.rand(len(search), *shape, device=search.device)

    crop_count = templates.shape[1] + 1

    def sample_perturbation(shared_range: float, crop_range: float, *shape: int) -> Tensor:
        shared, per_crop = sample_uniform(1, *shape) * 2 - 1, sample_uniform(crop_count, *shape) * 2 - 1
        return lighting.colour * (shared_range * shared + crop_range * per_crop)

    identity = torch.eye(3, device=search.device)
    luma = sum(weight * identity[channel] for channel, weight in enumerate(LUMA))
    saturation = (1 + sample_perturbation(0.4, 0.25, 1, 1)) * (sample_uniform(1, 1, 1) >= lighting.grey)
    mixing = sample_perturbation(0.2, 0.04, 3, 3)
    matrix = (
        identity + mixing - mixing.mean(-1, keepdim=True) + identity * sample_perturbation(0.1, 0.06, 3, 1)
    )
    matrix = (saturation * identity + (1 - saturation) * luma) @ matrix  # [B, crops, 3, 3]
    gain = 1 + lighting.brightness * (sample_uniform(crop_count, 1, 1) * 2 - 1)
    gain = gain * torch.where(
        sample_uniform(1, 1, 1) < lighting.darken, 0.15 + 0.5 * sample_uniform(1, 1, 1), 1
    )
    contrast = 1 + sample_perturbation(0.3, 0.2, 1, 1).clamp(max=0.25)
    matrix, offset = matrix * gain * contrast, (1 - contrast) * 118 * gain
    shading = 1 + sample_perturbation(0, 0.4, 6, 6) * sample_uniform(crop_count, 1, 1)
    noise = lighting.noise * sample_uniform(1, 1, 1) ** 2

    def transform_images(images: Tensor, crop_slice: slice) -> Tensor:
        size = images.shape[2:4]
        pixels = images.flatten(2, 3).float()  # [B, crops, pixels, 3]
        output = offset[:, crop_slice]
        for channel in range(3):
            output = torch.addcmul(
                output, pixels[..., channel, None], matrix[:, crop_slice, None, :, channel]
            )
        if lighting.colour:
            output *= torch.nn.functional.interpolate(shading[:, crop_slice], size, mode="bilinear").flatten(
                2
            )[..., None]
        if lighting.noise:
            output += noise * torch.randn_like(output[..., :1])
        return output.clamp_(0, 255).round_().byte().view(images.shape)

    return batch | {
        "templates": transform_images(templates, slice(-1)),
        "search": transform_images(search, slice(-1, None))[:, 0],
    }
