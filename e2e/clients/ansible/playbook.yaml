# Every module of community.rabbitmq, and its lookup. A second run must change nothing, except in the
# tasks whose names begin with "Action": those do something each time, on RabbitMQ too.
- hosts: localhost
  connection: local
  gather_facts: false
  module_defaults:
    community.rabbitmq.rabbitmq_exchange: &api
      login_host: 127.0.0.1
      login_port: "{{ http_port }}"
      login_user: app
      login_password: s3cret
      vhost: /orders
    community.rabbitmq.rabbitmq_queue: *api
    community.rabbitmq.rabbitmq_binding: *api
  vars:
    amqp_url: "amqp://app:s3cret@127.0.0.1:{{ amqp_port }}/%2Forders"
  tasks:
    - name: Plugins, which leaves these and no others
      community.rabbitmq.rabbitmq_plugin:
        names: rabbitmq_management,rabbitmq_prometheus
    - name: Feature flag
      community.rabbitmq.rabbitmq_feature_flag:
        name: stream_queue
    - name: Vhost
      community.rabbitmq.rabbitmq_vhost:
        name: /orders
    - name: Vhost limits
      community.rabbitmq.rabbitmq_vhost_limits:
        vhost: /orders
        max_queues: 50
    - name: User
      community.rabbitmq.rabbitmq_user:
        user: app
        password: s3cret
        update_password: always
        tags: management,policymaker
        permissions:
          - { vhost: /orders, configure_priv: .*, write_priv: .*, read_priv: .* }
        topic_permissions:
          - { vhost: /orders, exchange: shop, write_priv: '^order\.', read_priv: .* }
    - name: User limits
      community.rabbitmq.rabbitmq_user_limits:
        user: app
        max_connections: 20
        max_channels: 100
    - name: Policy
      community.rabbitmq.rabbitmq_policy:
        name: bounded
        vhost: /orders
        pattern: '^orders\.'
        apply_to: queues
        priority: "5"
        tags: { max-length: 1000, overflow: reject-publish }
    - name: Parameter
      community.rabbitmq.rabbitmq_parameter:
        vhost: /orders
        component: operator_policy
        name: ceiling
        value: '{"pattern": ".*", "apply-to": "queues", "priority": 0, "definition": {"max-length": 500}}'
    - name: Global parameter
      community.rabbitmq.rabbitmq_global_parameter:
        name: cluster_name
        value: "{{ 'orders-eu' | to_json }}"
    - name: Exchange
      community.rabbitmq.rabbitmq_exchange:
        name: shop
        type: topic
    - name: Queue
      community.rabbitmq.rabbitmq_queue:
        name: orders.paid
        message_ttl: 600000
        arguments: { x-queue-type: quorum }
    - name: Binding
      community.rabbitmq.rabbitmq_binding:
        name: shop
        destination: orders.paid
        destination_type: queue
        routing_key: order.#
    - name: No guest
      community.rabbitmq.rabbitmq_user:
        user: guest
        state: absent
    - name: In service
      community.rabbitmq.rabbitmq_upgrade:
        action: revive

    - name: Action, publish
      community.rabbitmq.rabbitmq_publish:
        url: "{{ amqp_url }}"
        exchange: shop
        routing_key: order.paid
        body: hello
    - name: The lookup takes that message
      ansible.builtin.assert:
        that: lookup('community.rabbitmq.rabbitmq', url=amqp_url, queue='orders.paid') | map(attribute='msg') | list == ['hello']
    - name: Action, each step of an upgrade
      community.rabbitmq.rabbitmq_upgrade:
        action: "{{ item }}"
      loop: [await_online_quorum_plus_one, drain, revive, post_upgrade]
