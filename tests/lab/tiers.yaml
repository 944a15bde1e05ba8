# A real three-tier application for the lab's first node, and a Redis that nobody calls.
# nginx opens a connection to Flask for each request, which Flask closes. Flask keeps one open to Redis.
apiVersion: v1
kind: ConfigMap
metadata: {name: tiers}
data:
  web.sh: |
    echo "daemon off; pid /tmp/pid; events {} http { access_log off;
      server { listen 8080; location / { proxy_pass http://$API_SERVICE_HOST:8080; } } }" >/tmp/nginx.conf
    exec nginx -c /tmp/nginx.conf
  api.py: |
    import os
    import socket
    import flask

    cache = socket.create_connection((os.environ["CACHE_SERVICE_HOST"], 8080))
    app = flask.Flask("api")

    @app.route("/")
    def visits():
        cache.sendall(b"INCR visits\r\n")
        return cache.recv(100)

    app.run("0.0.0.0", 8080, threaded=False)
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 8080, nodePort: 30104}]}
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {selector: {app: api}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: cache}
spec: {selector: {app: cache}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: bystander}
spec: {selector: {app: bystander}, ports: [{port: 8080}]}
