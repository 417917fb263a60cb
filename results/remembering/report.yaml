title: Does the agent remember with no more than a budget, and can it keep notes?
caption: In relay, the agent sees one cycle, and must repeat a bit from the cycle before.
average: median
