import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from mmicl.io import images
from mmicl.io.images import ImageError, image_shape, read_photo

GREY = np.kron(np.array([[0, 90, 255], [200, 40, 255]], np.uint8), np.ones((16, 16), np.uint8))
CLEAN = Image.fromarray(GREY).convert("RGB")


def turned(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    CLEAN.rotate(90, expand=True).save(path, exif=exif, quality=95)


def transparent(path):
    Image.fromarray(np.dstack([GREY % 255] * 3 + [(GREY < 255) * np.uint8(255)])).save(path)


def mistyped_exif(path):
    """The resolution is text, where a fraction belongs."""
    tags = b"\x01\x12\0\3\0\0\0\1\0\6\0\0" + b"\x01\x1a\0\2\0\0\0\x0372\0\0"
    CLEAN.rotate(90, expand=True).save(path, exif=b"Exif\0\0MM\0*\0\0\0\x08\0\2" + tags + bytes(4), quality=95)


def without_end_marker(path):
    CLEAN.save(path, quality=95)
    path.write_bytes(path.read_bytes()[:-2])


SAVERS = {
    "12-bit.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 16).save(path),
    "10-bit-colour.png": lambda path: cv2.imwrite(str(path), np.asarray(CLEAN).astype(np.uint16) * 4),
    "12-bit-colour.tif": lambda path: cv2.imwrite(str(path), np.asarray(CLEAN).astype(np.uint16) * 16),
    "thermal.tif": lambda path: Image.fromarray(GREY.astype(np.uint16) * 3 + 29000).save(path),
    "float.tif": lambda path: Image.fromarray(np.where(GREY == 0, -20, GREY / 5 - 20).astype(np.float32)).save(path),
    "a.ppm": lambda path: CLEAN.save(path),
    "mistyped.jpg": mistyped_exif,
    "no-end.jpg": without_end_marker,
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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "heic", "avif"])
def test_every_orientation_stands_upright_as_pillow_turns_it(orientation, suffix, tmp_path):
    picture = CLEAN.copy()
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    CLEAN.save(
        path := tmp_path / f"a.{suffix}",
        exif=picture.getexif().tobytes(),
        **dict(quality=100) if suffix != "tif" else {},
    )
    photo, upright = read_photo(path), np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_allclose(photo.pixels.astype(int), upright, atol=4)
    assert photo.shape == upright.shape[:2]


def test_a_jpeg_that_lacks_more_than_its_end_marker_is_refused(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-200])
    for min_side in (None, 1):
        with pytest.raises(ImageError, match="truncated"):
            read_photo(tmp_path / "a.jpg", min_side)
