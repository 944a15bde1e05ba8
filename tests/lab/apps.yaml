# Seven real programs, with the sizes that people give them, for the lab's first node.
apiVersion: v1
kind: ConfigMap
metadata: {name: apps}
data:
  index.html: <p>ok</p>
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      server { listen 8080; root /apps; }
    }
  pg_hba.conf: host all all all trust
  postgres.sh: |
    exec setpriv --reuid postgres --regid postgres --init-groups /usr/lib/postgresql/17/bin/postgres \
      -c config_file=/etc/postgresql/17/main/postgresql.conf -c hba_file=/apps/pg_hba.conf -c external_pid_file= \
      -c ssl=off -h '*' -p 8080 -k /tmp
  api.py: |
    import logging
    import flask
    import numpy

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    readings = numpy.random.default_rng(1).random((2000, 1000))
    app = flask.Flask("api")
    app.add_url_rule("/", "latest", lambda: {"mean": readings[-20:].mean()})
    notes = []

    @app.route("/fill")
    def fill():
        text = open("/usr/share/common-licenses/GPL-3").read()
        notes.extend({"id": n, "text": text[n * 7919 % 30000:n * 7919 % 30000 + 500]} for n in range(30000))
        return "ok"

    app.add_url_rule("/item/<int:n>", "item", lambda n: {"mean": readings[-20:].mean(), **notes[n]})
    app.run("0.0.0.0", 8080)
  web.js: |
    const products = Array.from({ length: 150000 }, (_, id) => ({ id, name: `product ${id}` }));
    function answer([, route, n]) {
      if (route === "fill") {
        const text = require("fs").readFileSync("/usr/share/common-licenses/GPL-3");
        for (const it of products.slice(0, 30000)) it.text = text.subarray(it.id * 7919 % 30000).toString("latin1", 0, 500);
      }
      return route === "item" ? products.slice(+n, +n + 5) : products.slice(0, 50);
    }
    require("http").createServer((asked, reply) => reply.end(JSON.stringify(answer(asked.url.split("/"))))).listen(8080);
  prometheus.yml: |
    scrape_configs:
      - {job_name: self, scrape_interval: 30s, static_configs: [{targets: ["127.0.0.1:8080"]}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx}
spec:
  selector: {matchLabels: {app: nginx}}
  template:
    metadata: {labels: {app: nginx}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [nginx, -c, /apps/nginx.conf]
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: nginx}
spec: {type: NodePort, selector: {app: nginx}, ports: [{port: 8080, nodePort: 30101}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [redis-server, --port, '8080', --protected-mode, 'no', --save, '']
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {tcpSocket: {port: 8080}, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {type: NodePort, selector: {app: redis}, ports: [{port: 8080, nodePort: 30102}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postgres}
spec:
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [sh, /apps/postgres.sh]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {tcpSocket: {port: 8080}, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec: {type: NodePort, selector: {app: postgres}, ports: [{port: 8080, nodePort: 30103}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: flask}
spec:
  selector: {matchLabels: {app: flask}}
  template:
    metadata: {labels: {app: flask}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [python3, /apps/api.py]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: flask}
spec: {type: NodePort, selector: {app: flask}, ports: [{port: 8080, nodePort: 30104}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodejs}
spec:
  selector: {matchLabels: {app: nodejs}}
  template:
    metadata: {labels: {app: nodejs}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [node, /apps/web.js]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: nodejs}
spec: {type: NodePort, selector: {app: nodejs}, ports: [{port: 8080, nodePort: 30105}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: java}
spec:
  selector: {matchLabels: {app: java}}
  template:
    metadata: {labels: {app: java}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [java, -Xms96m, -Dsun.net.httpserver.nodelay=true, -m, jdk.httpserver, -b, 0.0.0.0, -p, '8080', -d, /usr/share/nginx/html, -o, none]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {httpGet: {path: /index.html, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /index.html, port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: java}
spec: {type: NodePort, selector: {app: java}, ports: [{port: 8080, nodePort: 30106}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata: {labels: {app: prometheus}}
    spec:
      nodeSelector: {kubernetes.io/hostname: vm1}
      volumes: [{name: apps, configMap: {name: apps}}]
      containers:
        - name: app
          image: lab.test/apps:v1
          command: [prometheus, --config.file=/apps/prometheus.yml, '--web.listen-address=:8080', --storage.tsdb.path=/tmp/data]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          volumeMounts: [{name: apps, mountPath: /apps}]
          readinessProbe: {httpGet: {path: /-/ready, port: 8080}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /-/ready, port: 8080}, timeoutSeconds: 5, initialDelaySeconds: 180, failureThreshold: 6}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus}
spec: {type: NodePort, selector: {app: prometheus}, ports: [{port: 8080, nodePort: 30107}]}
