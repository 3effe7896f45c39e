"""Settings for sampling and augmentation. The defaults are those of the CSWinTT paper."""

from typing import Literal

from cswin.trackers.settings import (
    Factor,
    Fraction,
    NonNegativeFactor,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveSmallCount,
    Size,
    ValidatedStruct,
)


class JitterSettings(ValidatedStruct, frozen=True):
    """The random error of the box that a crop is centered on."""

    scale: NonNegativeFactor = 0.0  # each side is multiplied by exp(scale * N(0, 1))
    shift: NonNegativeFactor = 0.0  # maximum uniform shift of the center, in box sizes
    near: Fraction = 0.0  # probability of a third of the shift, as in most video frames


class SceneSettings(ValidatedStruct, frozen=True):
    """Geometric augmentation and compositing, which make static images resemble video."""

    pose: NonNegativeFactor = 0.0  # strength of rotation, stretch and bending; 1 suits static images
    paste: Fraction = 0.0  # probability that an outlined object is pasted on another image
    parts: Fraction = 0.0  # probability that the target is a part of an object
    distractors: NonNegativeFactor = 0.0  # mean number of other objects pasted around the target
    occlusion: Fraction = 0.0
    edges: Fraction = 0.0  # probability of a frame edge near the target
    stale: Fraction = 0.0  # probability that the dynamic template shows another object
    drift: Fraction = 0.0  # probability that the dynamic template is not updated yet, or misplaced
    large_warp: Fraction = 0.0  # probability that an outlined object turns by any angle and bends strongly
    quarter_turn: Fraction = 0.0  # the same for other objects, by 90 degrees, which keeps a box exact
    elongation: Fraction = 0.0  # probability that a static object is stretched to be long and thin
    plain_background: Fraction = 0.0  # probability that a new background has no texture
    same_frame_negatives: Fraction = 0.0  # probability that a negative is sought in the target's own frame
    maskless_weight: Factor = 1.0  # sampling weight of a static object without an outline


class PhotometricSettings(ValidatedStruct, frozen=True):
    """Augmentation of color, noise, blur and resolution."""

    brightness: Fraction = 0.2  # each crop's gain is uniform within 1 +- this
    darken: Fraction = 0.0  # probability of strong underexposure
    colour: NonNegativeFactor = 0.0  # strength of changes in hue, saturation, contrast and shading
    grey: Fraction = 0.0  # probability of grayscale
    noise: NonNegativeFactor = 0.0  # maximum standard deviation, in gray levels
    blur: Fraction = 0.0  # probability of motion blur
    coarse: Fraction = 0.0  # probability of a low resolution


class SamplingSettings(ValidatedStruct, frozen=True):
    """Crop geometry, frame selection and augmentation. A box size is the square root of its area."""

    templates: PositiveSmallCount = 2
    template_size: Size = 128
    template_factor: Factor = 2.0  # a crop's side, in box sizes
    search_size: Size = 384
    search_factor: Factor = 5.0
    context: NonNegativeFactor = 0.0  # times (w + h) is added to w and h first; 0.5 in the Siamese family
    template_jitter: JitterSettings = JitterSettings()
    refresh_jitter: JitterSettings = JitterSettings()  # for dynamic templates
    search_jitter: JitterSettings = JitterSettings(scale=0.5, shift=2.25)
    first_gap: NonNegativeInt | None = None  # maximum frame gap of the initial template; None is any
    refresh_gap: NonNegativeInt = 200
    negatives: Fraction = 0.0  # probability that the search lacks the target
    flip: Fraction = 0.5  # probability of flipping all crops
    flip_apart: Fraction = 0.0  # probability of flipping the initial template alone
    fill: Literal["black", "grey", "mean"] = "black"  # padding color
    padding: bool = False  # whether samples carry masks of the pixels outside the image
    smallest: NonNegativeFloat = 0.0  # minimum box size in pixels of a target in a static image
    aspect_margin: NonNegativeFactor = 0.0  # see compute_crop_unit; the network's settings decide it
    masks: bool = False  # whether samples carry the target's mask; the network's settings decide it
    staging: SceneSettings = SceneSettings()
    lighting: PhotometricSettings = PhotometricSettings()
