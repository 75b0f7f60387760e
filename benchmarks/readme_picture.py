"""Retake the README's picture of the demo's report.

Usage: python benchmarks/readme_picture.py docs/images/report.png

Needs Chromium on PATH, and the playwright and pillow packages.
"""

import argparse
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from motewatch.api.demo import demo

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.browser import chromium

WIDTH = 1320


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path)
    picture = parser.parse_args().picture
    with TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000})
        page.goto(demo(folder).report.as_uri())
        page.wait_for_selector("#map .point")
        page.wait_for_selector(".series .legend")
        last = page.locator("#incidents").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 12}
        shot = Image.open(io.BytesIO(page.screenshot(clip=clip)))
    shot.save(picture, optimize=True)
    print(f"{picture}: {picture.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
