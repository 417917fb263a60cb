title: Does more search earn more?
caption: >-
  Agents part of the way through learning are played with the same weights and other budgets. With
  no nodes the prediction alone acts, and with one the value head alone.
lead: [eval_search_nodes]
rename:
  search.nodes: nodes
