apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pivotjobs.pivot.internal
spec:
  group: pivot.internal
  scope: Namespaced
  names:
    kind: PivotJob
    plural: pivotjobs
    categories:
    - pivot
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Action
      type: string
      jsonPath: .spec.action
    - name: Schedule
      type: string
      jsonPath: .status.schedule
    - name: Last result
      type: string
      jsonPath: .status.lastResult
    - name: Next run
      type: string
      jsonPath: .status.nextRun
    - name: Recoverable
      type: string
      jsonPath: .status.conditions[?(@.type=="Recoverable")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - action
            - namespaces
            properties:
              wait:
                description: How long to wait for passing states, such as provisioning, to end.
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              wait_healthy:
                description: How long to wait for the target's controllers to take over.
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              detach_hosts:
                description: Detach the hosts from the source's Ironic, even if pivot sees no operator
                  there.
                type: boolean
              no_detach_hosts:
                description: 'Do not detach them: the source''s Ironic is stopped for good, or both clusters
                  share it.'
                type: boolean
              no_stage:
                description: Pause first, then copy.
                type: boolean
              no_rollback:
                description: After a failure, leave things as they are.
                type: boolean
              suspend_gitops:
                description: Suspend the Flux and Argo CD objects that track the fleet. A rollback resumes
                  them.
                type: boolean
              skip_unready:
                description: Leave Clusters and spares that are not ready behind.
                type: boolean
              to_namespace:
                description: The namespace's name on the target.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
              namespace_map:
                additionalProperties:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  maxLength: 63
                description: New names of namespaces, by their old ones.
                type: object
                maxProperties: 500
              tinkerbell:
                description: The cluster that has the Tinkerbell Hardware, if it is a third one.
                type: string
                minLength: 1
                maxLength: 1000
              concurrency:
                type: integer
                description: 'Requests in flight to each cluster. Default: 16, and up to 64 over a slow
                  link.'
              qps:
                exclusiveMinimum: true
                type: number
                description: The most requests a second to each cluster.
                minimum: 0
              request_timeout:
                description: 'How long to wait for an answer to one request. Default: 30s, or 10s for
                  a sync.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              retry_for:
                description: 'How long to retry a request after a temporary failure. Default: 2m, or 10s
                  for a sync.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              pause_timeout:
                description: 'How long controllers may take to stop working after the pause. Default:
                  5m.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              lease_duration:
                description: 'The duration of a run''s Leases on its namespaces. Default: 15s.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              namespaces:
                description: The fleet's namespaces.
                items:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  maxLength: 63
                type: array
                minItems: 1
                maxItems: 500
              clusters:
                description: Only these Clusters of the fleet, with their hosts.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                minItems: 1
                type: array
                maxItems: 500
              selector:
                description: Only the Clusters with these labels.
                type: string
                minLength: 1
                maxLength: 1000
              spares:
                description: With `clusters` or `selector`, the spare hosts too.
                type: boolean
              include:
                description: Also take KIND or KIND/NAME.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
              exclude:
                description: Leave KIND or KIND/NAME behind.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
              allow:
                description: 'Checks to override: ID, or ID=KIND/NAME.'
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
              schedule:
                description: 'Five fields as in a CronJob, @daily and the like, "every 15m", or one instant.
                  `6#1` is the

                  first Saturday, and `L` the month''s last day. With none, the job runs only on request.'
                type: string
                minLength: 1
                maxLength: 1000
              time_zone:
                description: 'The schedule''s zone, such as Europe/Berlin. Default: the file''s.'
                type: string
                minLength: 1
                maxLength: 1000
              start_deadline:
                description: 'How late a run may begin. Default: 10m for a move or a failover, otherwise
                  no limit.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              suspend:
                description: Begin no scheduled run.
                type: boolean
              timeout:
                description: 'How long one attempt may take. Default: no limit for a move or a failover,
                  otherwise 1h.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              retries:
                description: Further attempts after a failure.
                maximum: 100
                minimum: 0
                type: integer
              retry_backoff:
                description: The wait before the first retry. It doubles each time, up to 10m.
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              action:
                description: The command that the job runs.
                enum:
                - snapshot
                - sync
                - drill
                - move
                - failover
                type: string
                minLength: 1
                maxLength: 1000
              from:
                description: The cluster that manages the fleet at first.
                type: string
                minLength: 1
                maxLength: 1000
              to:
                description: The target, which also keeps the job's Lease and state. For a drill, a scratch
                  cluster.
                type: string
                minLength: 1
                maxLength: 1000
              home:
                description: 'Where a job with no target keeps its Lease and state. Default: the file''s.'
                type: string
                minLength: 1
                maxLength: 1000
              dry_run:
                description: Check, and write nothing to the fleet.
                type: boolean
              watch:
                description: Sync continuously.
                type: boolean
              follow_epoch:
                description: After a handover, work from the cluster that manages the fleet.
                type: boolean
              alternate:
                description: Fail over from whichever cluster manages the fleet.
                type: boolean
              wave_size:
                type: integer
                description: The most Clusters that a move hands over with one commit.
              backup_to:
                description: The name of a store for a snapshot before the move's first write.
                type: string
                minLength: 1
                maxLength: 1000
              store:
                description: The name of a store in the daemon's configuration.
                type: string
                minLength: 1
                maxLength: 1000
              recipients:
                description: The names of the daemon's keys to encrypt to.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
              no_encryption:
                description: Store the Secrets in the clear.
                type: boolean
              fleet:
                description: 'The name that groups the snapshots. Default: NAMESPACE-NAME.'
                type: string
                minLength: 1
                maxLength: 1000
              keep:
                type: integer
                description: Remove all but this many snapshots.
              keep_for:
                description: Remove snapshots that are older than this, but leave 3. Past either limit,
                  one goes.
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              keep_hourly:
                type: integer
                description: Also keep the last snapshot of each of this many hours.
              keep_daily:
                type: integer
                description: Also keep the last snapshot of each of this many days.
              keep_weekly:
                type: integer
                description: Also keep the last snapshot of each of this many weeks.
              keep_monthly:
                type: integer
                description: Also keep the last snapshot of each of this many months.
              ready_max_age:
                description: 'For a sync: the age past which its standby, or the newest snapshot, is not
                  ready.'
                type: string
                minLength: 1
                maxLength: 1000
                pattern: ^ *(?:[0-9]{1,9}(?:\.[0-9]{1,9})? *|(?:([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|[smhdw])
                  *)+)$
              identities:
                description: The names of the daemon's keys to decrypt with.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
              snapshot:
                description: 'A snapshot''s id, or a fleet''s name for its newest. Default: the newest.'
                type: string
                minLength: 1
                maxLength: 1000
              hooks:
                description: The names of the daemon's hooks. At each point they are called in this order.
                items:
                  type: string
                  minLength: 1
                  maxLength: 1000
                type: array
                maxItems: 500
            x-kubernetes-validations:
            - rule: '!has(self.wait) || self.action in [''move'', ''failover'']'
              message: '`wait` is only for: move, failover.'
            - rule: '!has(self.wait_healthy) || self.action in [''move'', ''failover'']'
              message: '`wait_healthy` is only for: move, failover.'
            - rule: '!has(self.detach_hosts) || self.action in [''sync'', ''move'', ''failover'']'
              message: '`detach_hosts` is only for: sync, move, failover.'
            - rule: '!has(self.no_detach_hosts) || self.action in [''sync'', ''move'', ''failover'']'
              message: '`no_detach_hosts` is only for: sync, move, failover.'
            - rule: '!has(self.no_stage) || self.action in [''move'', ''failover'']'
              message: '`no_stage` is only for: move, failover.'
            - rule: '!has(self.no_rollback) || self.action in [''move'', ''failover'']'
              message: '`no_rollback` is only for: move, failover.'
            - rule: '!has(self.suspend_gitops) || self.action in [''move'', ''failover'']'
              message: '`suspend_gitops` is only for: move, failover.'
            - rule: '!has(self.skip_unready) || self.action in [''sync'', ''drill'', ''move'', ''failover'']'
              message: '`skip_unready` is only for: sync, drill, move, failover.'
            - rule: '!has(self.to_namespace) || self.action in [''sync'', ''drill'', ''move'', ''failover'']'
              message: '`to_namespace` is only for: sync, drill, move, failover.'
            - rule: '!has(self.namespace_map) || self.action in [''sync'', ''drill'', ''move'', ''failover'']'
              message: '`namespace_map` is only for: sync, drill, move, failover.'
            - rule: '!has(self.tinkerbell) || self.action in [''sync'', ''drill'', ''move'', ''failover'']'
              message: '`tinkerbell` is only for: sync, drill, move, failover.'
            - rule: '!has(self.from) || self.action in [''snapshot'', ''sync'', ''move'', ''failover'']'
              message: '`from` is only for: snapshot, sync, move, failover.'
            - rule: '!has(self.to) || self.action in [''sync'', ''drill'', ''move'', ''failover'']'
              message: '`to` is only for: sync, drill, move, failover.'
            - rule: '!has(self.home) || self.action in [''snapshot'', ''drill'']'
              message: '`home` is only for: snapshot, drill.'
            - rule: '!has(self.dry_run) || self.action in [''sync'', ''move'', ''failover'']'
              message: '`dry_run` is only for: sync, move, failover.'
            - rule: '!has(self.watch) || self.action in [''sync'']'
              message: '`watch` is only for: sync.'
            - rule: '!has(self.follow_epoch) || self.action in [''snapshot'', ''sync'']'
              message: '`follow_epoch` is only for: snapshot, sync.'
            - rule: '!has(self.alternate) || self.action in [''failover'']'
              message: '`alternate` is only for: failover.'
            - rule: '!has(self.wave_size) || self.action in [''move'']'
              message: '`wave_size` is only for: move.'
            - rule: '!has(self.backup_to) || self.action in [''move'']'
              message: '`backup_to` is only for: move.'
            - rule: '!has(self.store) || self.action in [''snapshot'', ''sync'', ''drill'']'
              message: '`store` is only for: snapshot, sync, drill.'
            - rule: '!has(self.recipients) || self.action in [''snapshot'', ''move'']'
              message: '`recipients` is only for: snapshot, move.'
            - rule: '!has(self.no_encryption) || self.action in [''snapshot'', ''move'']'
              message: '`no_encryption` is only for: snapshot, move.'
            - rule: '!has(self.fleet) || self.action in [''snapshot'']'
              message: '`fleet` is only for: snapshot.'
            - rule: '!has(self.keep) || self.action in [''snapshot'']'
              message: '`keep` is only for: snapshot.'
            - rule: '!has(self.keep_for) || self.action in [''snapshot'']'
              message: '`keep_for` is only for: snapshot.'
            - rule: '!has(self.keep_hourly) || self.action in [''snapshot'']'
              message: '`keep_hourly` is only for: snapshot.'
            - rule: '!has(self.keep_daily) || self.action in [''snapshot'']'
              message: '`keep_daily` is only for: snapshot.'
            - rule: '!has(self.keep_weekly) || self.action in [''snapshot'']'
              message: '`keep_weekly` is only for: snapshot.'
            - rule: '!has(self.keep_monthly) || self.action in [''snapshot'']'
              message: '`keep_monthly` is only for: snapshot.'
            - rule: '!has(self.ready_max_age) || self.action in [''sync'']'
              message: '`ready_max_age` is only for: sync.'
            - rule: '!has(self.identities) || self.action in [''drill'']'
              message: '`identities` is only for: drill.'
            - rule: '!has(self.snapshot) || self.action in [''sync'', ''drill'']'
              message: '`snapshot` is only for: sync, drill.'
            - rule: self.action != 'snapshot' || has(self.from)
              message: A snapshot needs `from`.
            - rule: self.action != 'snapshot' || has(self.store)
              message: A snapshot needs `store`.
            - rule: self.action != 'sync' || has(self.from)
              message: A sync needs `from`.
            - rule: self.action != 'sync' || has(self.to)
              message: A sync needs `to`.
            - rule: self.action != 'drill' || has(self.store)
              message: A drill needs `store`.
            - rule: self.action != 'drill' || has(self.to)
              message: A drill needs `to`.
            - rule: self.action != 'move' || has(self.from)
              message: A move needs `from`.
            - rule: self.action != 'move' || has(self.to)
              message: A move needs `to`.
            - rule: self.action != 'failover' || has(self.from)
              message: A failover needs `from`.
            - rule: self.action != 'failover' || has(self.to)
              message: A failover needs `to`.
            - rule: '!(has(self.watch) && self.watch && has(self.schedule))'
              message: '`watch` and `schedule` contradict each other. Give only one.'
            - rule: '!(has(self.watch) && self.watch && has(self.dry_run) && self.dry_run)'
              message: '`watch` and `dry_run` contradict each other. Give only one.'
            - rule: '!(has(self.home) && has(self.to))'
              message: '`home` and `to` contradict each other. Give only one.'
            - rule: '!has(self.from) || !has(self.to) || self.from != self.to'
              message: '`to` is the same cluster as `from`.'
            - rule: 'has(self.action) ? has(oldSelf.action) && self.action == oldSelf.action : !has(oldSelf.action)'
              message: '`action` cannot be changed. Create another job.'
            - rule: 'has(self.to) ? has(oldSelf.to) && self.to == oldSelf.to : !has(oldSelf.to)'
              message: '`to` cannot be changed. Create another job.'
            - rule: 'has(self.home) ? has(oldSelf.home) && self.home == oldSelf.home : !has(oldSelf.home)'
              message: '`home` cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.from) ? has(oldSelf.from)
                && self.from == oldSelf.from : !has(oldSelf.from))'
              message: '`from` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.namespaces) ? has(oldSelf.namespaces)
                && self.namespaces == oldSelf.namespaces : !has(oldSelf.namespaces))'
              message: '`namespaces` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.clusters) ? has(oldSelf.clusters)
                && self.clusters == oldSelf.clusters : !has(oldSelf.clusters))'
              message: '`clusters` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.selector) ? has(oldSelf.selector)
                && self.selector == oldSelf.selector : !has(oldSelf.selector))'
              message: '`selector` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.spares) ? has(oldSelf.spares)
                && self.spares == oldSelf.spares : !has(oldSelf.spares))'
              message: '`spares` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.include) ? has(oldSelf.include)
                && self.include == oldSelf.include : !has(oldSelf.include))'
              message: '`include` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.exclude) ? has(oldSelf.exclude)
                && self.exclude == oldSelf.exclude : !has(oldSelf.exclude))'
              message: '`exclude` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.to_namespace) ? has(oldSelf.to_namespace)
                && self.to_namespace == oldSelf.to_namespace : !has(oldSelf.to_namespace))'
              message: '`to_namespace` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.namespace_map) ? has(oldSelf.namespace_map)
                && self.namespace_map == oldSelf.namespace_map : !has(oldSelf.namespace_map))'
              message: '`namespace_map` of a move or a failover cannot be changed. Create another job.'
            - rule: '!(self.action in [''move'', ''failover'']) || (has(self.dry_run) ? has(oldSelf.dry_run)
                && self.dry_run == oldSelf.dry_run : !has(oldSelf.dry_run))'
              message: '`dry_run` of a move or a failover cannot be changed. Create another job.'
          status:
            type: object
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              holder:
                type: string
              schedule:
                type: string
              nextRun:
                type: string
                format: date-time
              running:
                type: string
              lastResult:
                type: string
              lastRun:
                type: string
                format: date-time
              lastSuccess:
                type: string
                format: date-time
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$')
          message: A job's name has up to 40 lower-case letters, digits and inner hyphens.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pivotruns.pivot.internal
spec:
  group: pivot.internal
  scope: Namespaced
  names:
    kind: PivotRun
    plural: pivotruns
    categories:
    - pivot
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Job
      type: string
      jsonPath: .spec.job
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Finished
      type: string
      jsonPath: .status.finished
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - job
            properties:
              job:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$
                description: The PivotJob in this namespace to run once.
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: A PivotRun cannot be changed. Create another.
          status:
            type: object
            default:
              observedGeneration: -1
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              run:
                type: string
              requested:
                type: string
                format: date-time
              started:
                type: string
                format: date-time
              finished:
                type: string
                format: date-time
              result:
                type: string
              report:
                type: object
                x-kubernetes-preserve-unknown-fields: true
