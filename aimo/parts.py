"""Where the parts that settings name are found. Each is imported only when it is chosen."""

METHODS = {
    "sample": "aimo.solve.sampling:Sampling",
    "second-look": "aimo.solve.second_look:SecondLook",
    "amo": "aimo.orchestra.method:Orchestrator",
}

STEERING = {"flaws": "aimo.orchestra.flaws:FlawSteering"}
