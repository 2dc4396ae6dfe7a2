apiVersion: 1
providers:
  - name: Tickvane
    type: file
    options:
      path: /etc/tickvane
