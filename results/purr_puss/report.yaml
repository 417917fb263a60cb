title: Does PURR-PUSS find the cheese?
caption: Avoiding the walls earns -1.
