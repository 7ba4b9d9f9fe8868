"""List the labs."""

from batchlab import catalog


def command() -> None:
    labs = catalog.load_all()
    width = max(len(lab.name) for lab in labs)
    for lab in labs:
        print(f"{lab.name:{width}}  {lab.title} ({len(lab.steps)} steps)")
