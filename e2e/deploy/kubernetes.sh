# Part of rig: a Kubernetes cluster of one node, with DNS and Services.
# shellcheck shell=bash disable=SC2154

node_ip=10.200.0.1 pods=10.201.0.0/16 services=10.202.0.0/16

start_control_plane() {
	ip link add uplink type bridge
	ip addr add $node_ip/24 dev uplink
	ip link set uplink up
	ip route add default dev uplink # it leads nowhere, but a Service's address needs some route

	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >"$RIG/tokens"
	openssl genrsa -out "$RIG/accounts.key" 2048 2>/dev/null

	daemon etcd --data-dir "$RIG/etcd"
	# The watch cache needs a newer etcd than conda-forge's.
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --watch-cache=false --cert-dir "$RIG/certs" \
		--advertise-address $node_ip --service-cluster-ip-range $services --token-auth-file "$RIG/tokens" --authorization-mode RBAC \
		--service-account-issuer rig --service-account-key-file "$RIG/accounts.key" \
		--service-account-signing-key-file "$RIG/accounts.key" --kubelet-preferred-address-types InternalIP \
		--feature-gates PodTopologyLabelsAdmission=true # the default from 1.35
	await test -s "$RIG/certs/apiserver.crt"
	{
		kubectl config set-cluster rig --server https://$node_ip:6443 --certificate-authority "$RIG/certs/apiserver.crt"
		kubectl config set-credentials admin --token "$token"
		kubectl config set-context rig --cluster rig --user admin
		kubectl config use-context rig
	} >/dev/null
	await kubectl get --raw /readyz
	daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
	daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

start_runtime() {
	mkdir -p "$RIG/cni" "$RIG/pause"
	# This plugin hands out addresses in turn, so a new pod never has the address of the one that it replaces.
	cat >"$RIG/cni/pods.conflist" <<-END
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [
		  {"type": "bridge", "bridge": "pods", "isGateway": true, "isDefaultGateway": true, "hairpinMode": true,
		   "ipam": {"type": "host-local", "subnet": "$pods"}}]}
	END
	cat >"$RIG/containerd.toml" <<-END
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "docker.io/library/pause:latest"
		restrict_oom_score_adj = true
		cni = {bin_dir = "/usr/lib/cni", conf_dir = "$RIG/cni"}
	END
	daemon containerd --config "$RIG/containerd.toml"
	await ctr version
}

start_node() {
	echo 'int pause(void); int main(void) { for (;;) pause(); }' | gcc -static -x c -o "$RIG/pause/pause" -
	tar -C "$RIG/pause" -c pause | docker import --change 'ENTRYPOINT ["/pause"]' - pause >/dev/null
	docker save pause warren | ctr --namespace k8s.io images import - >/dev/null
	iptables -P FORWARD ACCEPT # Docker has made it DROP

	# A kubelet insists on these settings of the whole machine's kernel. It is shown files that hold them.
	local setting
	for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 \
		kernel/keys/root_maxbytes=25000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
		echo "${setting#*=}" >"$RIG/${setting##*/}"
		mount --bind "$RIG/${setting##*/}" "/proc/sys/${setting%=*}"
	done

	cat >"$RIG/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		clusterDNS: [$node_ip]
		clusterDomain: cluster.local
		failSwapOn: false
		failCgroupV1: false
		oomScoreAdj: 0
		imageGCHighThresholdPercent: 100
		evictionHard: {nodefs.available: 100Mi}
	END
	cat >"$RIG/Corefile" <<-END
		. {
		  bind $node_ip
		  kubernetes cluster.local {
		    kubeconfig $KUBECONFIG rig
		  }
		}
	END
	daemon kubelet --config "$RIG/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip $node_ip --node-labels topology.kubernetes.io/zone=east
	daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr $pods --conntrack-max-per-core 0 --oom-score-adj 0
	daemon coredns -conf "$RIG/Corefile"
	await kubectl wait --for condition=Ready node/rig
}

# Nothing here provisions volumes. Each of these is bound once, so a new claim gets an empty one.
add_volumes() {
	for i in $(seq 16); do
		mkdir "$RIG/volume-$i"
		cat <<-END
			---
			apiVersion: v1
			kind: PersistentVolume
			metadata: {name: volume-$i}
			spec:
			  capacity: {storage: 1Ti}
			  accessModes: [ReadWriteOnce]
			  local: {path: $RIG/volume-$i}
			  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
		END
	done | kubectl create -f - >/dev/null
}
