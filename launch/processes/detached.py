"""The launcher of a real-time run that another program has started, and is the guest of.

It is a process, so that the program's own work cannot delay it. When their line closes, as it does however the program
ends, so does the run.
"""

import json
import shutil
import socket
import sys
import threading
from pathlib import Path

from critter.launch.processes.link import End, Failed, Job, Link, Post, Tell
from critter.launch.runner import Session
from critter.launch.wiring import make_plan
from critter.robot.errors import CritterError


def main(link: Link) -> None:
    """The job's `bus` is the folder of the guest's socket. The summary is told as JSON."""
    while (notes := link.receive()) == []:
        pass
    if not notes or not isinstance(job := notes[0], Job) or notes[1:]:
        return
    sys.path[:] = job.module_path
    try:
        out = Path(job.folder) if job.folder else None
        session = Session(make_plan(job.launch, record=bool(out)), "gymnasium", "realtime", out)
        threading.Thread(target=_listen, args=(link, session), daemon=True).start()
        link.send(Tell(json.dumps(session.run().summary)))
    except CritterError as error:
        link.send(Failed(str(error), getattr(error, "traceback", "")))
    finally:
        shutil.rmtree(job.bus, ignore_errors=True)


def _listen(link: Link, session: Session) -> None:
    while (notes := link.receive()) is not None:
        for note in notes:
            if isinstance(note, Post):
                session.control.posts.append(note.stop)
            elif isinstance(note, End):
                session.complete()
    session.control.stop = session.control.hasty = True


if __name__ == "__main__":
    main(Link(socket.socket(fileno=int(sys.argv[1]))))
