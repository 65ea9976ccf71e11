"""A matplotlib backend whose show() sends the figures to the caller."""

from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cubby_kernel import charts


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        charts.show(self.canvas.figure)
        Gcf.destroy(self)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        charts.show_all()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
