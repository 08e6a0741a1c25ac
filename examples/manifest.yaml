# An agent of the demo's tenant that may use the demo's read-only tools.
agents:
  - name: helper
    tenant: demo
    skills: [answer]
    tools: [ticket.search, kb.search]
