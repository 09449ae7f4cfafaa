"""The store mirrored into MLflow. MLflow is a view: `sync` can rebuild it.

A study is an experiment, with a run for each trial and a summary run. A thread writes it from the store, because Ray's
own callback blocks the driver, duplicates runs after a crash, and lets one bad metric name end the grid. Curves are
thinned to a hundred points, because MLflow spends about 300 bytes on each. Drivers on one machine take turns at a run.
Those on different machines can make two, and the extra one is then deleted.
"""
