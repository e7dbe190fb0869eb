"""Which files count as the same photo."""

import tiny
from PIL import Image

from harness.data.items import Source
from harness.data.sample import NamedTask, draw
from harness.plugin import Item, Photo, Task


def photos_of(tmp_path, **folders):
    """Each folder's picture is saved as `1.jpg`, and is a task of its own."""
    tasks = []
    for name, (picture, quality) in folders.items():
        (tmp_path / name).mkdir()
        picture.save(path := tmp_path / name / "1.jpg", quality=quality)
        items = [Item("1", Photo("1.jpg", path), "What is it?")]
        tasks.append(NamedTask(name, Task(name, "", lambda _, i=items: i, None), Source()))
    drawn = draw(tasks, None, 0)
    assert drawn.thumbnails.keys() == {entry.content for entry in drawn.entries}
    return [entry.photo for entry in drawn.entries]


def test_a_name_joins_two_savings_of_a_photo_and_never_two_photos(tmp_path):
    first, second = (tiny.photo(n).resize((640, 480), Image.Resampling.BICUBIC) for n in (0, 1))
    north, south, again = photos_of(
        tmp_path, north=(first, 95), south=(second, 95), again=(first, 60)
    )
    assert north == again != south
