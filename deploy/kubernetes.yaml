# kubectl create secret generic howdah --from-file=token=<(openssl rand -hex 32)
# kubectl apply -f deploy/kubernetes.yaml
#
# Set each `image` to your build of the Dockerfile. docs/deploying.md has the rest.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: howdah}
    spec:
      selector: {app: howdah-master}
      # The masters call each other by this name, and some networks do not let a pod reach itself
      # through a cluster IP.
      clusterIP: None
      # So that one master that is down does not hide the other.
      publishNotReadyAddresses: true
      ports:
        - {name: jobtracker, port: 50030}
        - {name: namenode, port: 50070}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: howdah-master}
    spec:
      serviceName: howdah
      selector: {matchLabels: {app: howdah-master}}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
      template:
        metadata: {labels: {app: howdah-master}}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext:
              runAsNonRoot: true
              fsGroup: 10001
              fsGroupChangePolicy: OnRootMismatch
              seccompProfile: {type: RuntimeDefault}
            volumes:
              - {name: secrets, secret: {secretName: howdah, defaultMode: 0440}}
          containers:
            - <<: &container
                image: howdah:local
                env:
                  - {name: HOWDAH_CLUSTER, value: "http://howdah:50030"}
                  - {name: HOWDAH_TOKEN_FILE, value: /secrets/token}
                volumeMounts:
                  - {name: data, mountPath: /data}
                  - {name: secrets, mountPath: /secrets, readOnly: true}
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              name: namenode
              args: [howdah, namenode, --dir=/data/namenode, --host=0.0.0.0, --advertise=howdah]
              readinessProbe: {httpGet: {path: /healthz, port: 50070}}
            - <<: *container
              name: jobtracker
              args: [howdah, jobtracker, --dir=/data/jobtracker, --host=0.0.0.0, --advertise=howdah,
                     "--namenode=http://howdah:50070"]
              readinessProbe: {httpGet: {path: /healthz, port: 50030}}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: howdah-secondary}
    spec:
      serviceName: howdah
      selector: {matchLabels: {app: howdah-secondary}}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
      template:
        metadata: {labels: {app: howdah-secondary}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              name: secondarynamenode
              args: [howdah, secondarynamenode, --dir=/data/secondarynamenode, --host=0.0.0.0]
              readinessProbe: {httpGet: {path: /healthz, port: 50090}}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: howdah-worker}
    spec:
      replicas: 3
      podManagementPolicy: Parallel
      serviceName: howdah
      selector: {matchLabels: {app: howdah-worker}}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
      template:
        metadata: {labels: {app: howdah-worker}}
        spec:
          <<: *pod
          shareProcessNamespace: true  # The pod's first process then reaps what tasks leave.
          topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              labelSelector: {matchLabels: {app: howdah-worker}}
          containers:
            - <<: *container
              name: worker
              args: [howdah, worker, --dir=/data/worker, --host=0.0.0.0]
              readinessProbe: {httpGet: {path: /healthz, port: 50060}}
              # Each core is a map slot and a reduce slot, and an attempt may take 2 GiB.
              resources: {requests: {memory: 4Gi}, limits: {cpu: 2, memory: 9Gi}}
