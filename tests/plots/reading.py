"""What a picture shows."""

import io
import xml.etree.ElementTree as ET

import matplotlib


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found


def crosses(ax):
    return sorted(x for line in ax.lines if line.get_marker() == "x" for x in line.get_xdata())


def texts(ax):
    """The text that a reader sees."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    nodes = ET.fromstring(file.getvalue()).iter("{http://www.w3.org/2000/svg}text")
    return {"".join(node.itertext()).strip() for node in nodes}
