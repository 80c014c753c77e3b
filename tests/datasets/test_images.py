import numpy as np
import pytest
from PIL import ExifTags, Image

from mmicl.datasets import images
from mmicl.datasets.images import ImageError, image_shape, read_photo

GREY = np.kron(np.array([[0, 90, 255], [200, 40, 255]], np.uint8), np.ones((16, 16), np.uint8))
CLEAN = Image.fromarray(GREY).convert("RGB")


def turned(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    CLEAN.rotate(90, expand=True).save(path, exif=exif, quality=95)


def transparent(path):
    Image.fromarray(np.dstack([GREY % 255] * 3 + [(GREY < 255) * np.uint8(255)])).save(path)


SAVERS = {
    "a.JPG": lambda path: CLEAN.save(path, quality=95),
    "grey.png": lambda path: CLEAN.convert("L").save(path),
    "palette.gif": lambda path: CLEAN.save(path),
    "cmyk.jpg": lambda path: CLEAN.convert("CMYK").save(path, quality=95),
    "16-bit.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "16-bit.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "a.webp": lambda path: CLEAN.save(path, lossless=True),
    "really-a-png.jpg": lambda path: CLEAN.save(path, "PNG"),
    "alpha.png": transparent,
    "turned.jpg": turned,
    "turned.png": turned,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_clean_picture(name, tmp_path):
    SAVERS[name](tmp_path / name)
    np.testing.assert_allclose(read_photo(tmp_path / name).pixels.astype(int), np.asarray(CLEAN), atol=2)
    assert image_shape(tmp_path / name) == GREY.shape


def test_channels_are_bgr(tmp_path):
    Image.new("RGB", (1, 1), (1, 2, 3)).save(tmp_path / "a.png")
    assert read_photo(tmp_path / "a.png").pixels.tolist() == [[[3, 2, 1]]]


def test_the_size_limit(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "a.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(ImageError, match=r"a\.png: larger than the limit"):
        read_photo(tmp_path / "a.png")


@pytest.mark.parametrize(("name", "shape"), [("a.JPG", (8, 12)), ("turned.jpg", (8, 12)), ("turned.png", (32, 48))])
def test_a_large_jpeg_decodes_smaller_and_keeps_its_full_shape(name, shape, tmp_path):
    SAVERS[name](tmp_path / name)
    photo = read_photo(tmp_path / name, min_side=7)
    assert (photo.pixels.shape[:2], photo.shape) == (shape, GREY.shape)
    np.testing.assert_allclose(photo.pixels[..., 0].astype(int), GREY[:: 32 // shape[0], :: 32 // shape[0]], atol=2)


def test_a_photo_that_was_checked_and_then_damaged_is_checked_again(tmp_path):
    CLEAN.save(tmp_path / "a.png")
    assert image_shape(tmp_path / "a.png") == GREY.shape
    (tmp_path / "a.png").write_text("not a photo")
    with pytest.raises(ImageError, match="not a JPEG"):
        image_shape(tmp_path / "a.png")
