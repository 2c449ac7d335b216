"""A brief as PowerPoint slides, with charts and tables that can be edited.

python-pptx is slow to import, so this package is imported only when slides are wanted.
"""

from toolkit.reporting.slides.deck import check_slides, write_slides

__all__ = ["check_slides", "write_slides"]
